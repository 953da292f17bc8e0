/** What a client adds when its engine has a device's file: the login, and what the file and the server have yet to settle. */

import type { ConnectionState } from "./connection.js";
import type { Handle, Link } from "./link.js";
import type { QuerySpec } from "./spec.js";
import type { Message } from "./messages.js";
import { type Answer, MemoryOutbox, type Outbox, type PendingWrite, type RefusedWrite } from "./outbox.js";
import { Fetching, delayAfter } from "./retry.js";
import type { Token } from "./socket.js";
import { LiveliteError } from "./values.js";

/** `open` waits so long for a token, which says whether the file is this user's. */
const TOKEN_MS = 1000;
const WRITES = "SELECT id, request FROM _livelite_pending ORDER BY id";
const REFUSALS = `SELECT id, request, code, message FROM _livelite_refused WHERE request NOTNULL ORDER BY id`;

export interface SyncOptions {
  /** The server's address. */
  url: string;
  /** The user's token, or what fetches a fresh one: at the start, and whenever the server refuses the last. */
  token: Token;
}

/** How far a large download has come, in rows. */
export interface Progress {
  readonly done: number;
  readonly total: number;
}

export interface Standing {
  state: ConnectionState;
  reason: LiveliteError | undefined;
  progress?: Progress | undefined;
}

/** What a device needs of its client. */
interface Client {
  subscribe<R>(
    spec: QuerySpec<R>,
    onRows: (rows: readonly R[]) => void,
    onError: (error: LiveliteError) => void,
  ): unknown;
}

interface Stored {
  id: number;
  request: string;
  code: string;
  message: string;
}

export type MakeDevice = (client: Client, link: Link, onChange: () => void) => Device;

export function deviceOf(sync: SyncOptions | undefined): MakeDevice | undefined {
  return sync && ((client, link, onChange) => new Device(client, link, sync.token, onChange));
}

export class Device implements Outbox {
  revision = {};
  /** Resolves once the lists have been read, and the file has taken the token, if one is to be had. */
  readonly ready: Promise<unknown>;
  private server: Standing = { state: "connecting", reason: undefined };
  private readonly lists: Record<string, readonly Stored[]> = { [WRITES]: [], [REFUSALS]: [] };
  /** The writes on their way to the engine. */
  private readonly unstored: MemoryOutbox;
  private readonly login: Handle;
  private token: string | undefined;
  private tokenFailure: LiveliteError | undefined;
  private fetching: Fetching<string> | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private refusedTokens = 0;
  private tried = (): void => {};

  constructor(
    client: Client,
    private readonly link: Link,
    private readonly source: Token,
    private readonly onChange: () => void,
  ) {
    this.unstored = new MemoryOutbox(() => link);
    const tried = new Promise<void>((resolve) => (this.tried = resolve));
    this.login = link.register({
      request: () => (this.token === undefined ? null : { type: "login", token: this.token }),
      receive: () => this.tried(),
      // Another user must not see the file's rows.
      fail: (error) => link.close(error),
    });
    link.register({
      request: () => ({ type: "status" }),
      receive: (status) => this.hear(status),
      fail: () => this.stop(),
    });
    this.ready = Promise.all([tried, this.watch(client, WRITES), this.watch(client, REFUSALS)]).then(() => {
      if (link.isClosing) throw link.reason;
    });
    this.ready.catch(() => {});
    globalThis.addEventListener?.("online", this.wake);
    this.fetch();
  }

  get standing(): Standing {
    const { state, reason } = this.link;
    if (state !== "open") return { state, reason };
    return this.tokenFailure && this.server.state !== "open"
      ? { state: "reconnecting", reason: this.tokenFailure }
      : this.server;
  }

  get count(): number {
    return this.listOf(WRITES).length;
  }

  /** It resolves once the subscriptions show the write. */
  async send(fields: object): Promise<Answer> {
    return (await Promise.all([this.unstored.send(fields), this.link.ask({ type: "sync" })]))[0];
  }

  pending(): PendingWrite[] {
    return this.listOf(WRITES).map(({ id, request }) => ({
      id: String(id),
      write: JSON.parse(request),
      isStored: true,
    }));
  }

  refused(): RefusedWrite[] {
    return this.listOf(REFUSALS).map(({ id, request, code, message }) => ({
      id: String(id),
      write: JSON.parse(request),
      error: new LiveliteError(code, message),
    }));
  }

  async dismiss(id: string): Promise<boolean> {
    const asked = [{ type: "dismiss", write: Number(id) }, { type: "sync" }].map((one) => this.link.ask(one));
    return (await Promise.all(asked))[0]?.changes === 1;
  }

  private listOf(sql: string): readonly Stored[] {
    return this.lists[sql] ?? [];
  }

  private watch(client: Client, sql: string): Promise<void> {
    return new Promise((resolve, reject) => {
      const take = (rows: readonly Stored[]): void => {
        [this.lists[sql], this.revision] = [rows, {}];
        this.onChange();
        resolve();
      };
      client.subscribe<Stored>({ sql, label: "sync" }, take, reject);
      this.link.listen(() => this.link.isClosing && reject(this.link.reason));
    });
  }

  private hear(status: Message): void {
    const why = status.reason as Message | null;
    const was = this.server.reason;
    const reason = why?.message === was?.message ? was : why && new LiveliteError(why.code, why.message);
    const state = status.online ? "open" : reason ? "reconnecting" : "connecting";
    this.server = {
      state,
      reason: reason ?? undefined,
      progress: (status.progress as Progress) ?? undefined,
    };
    if (status.online) this.refusedTokens = 0;
    if (reason?.code === "unauthorized") this.fetchLater();
    this.onChange();
  }

  private fetchLater(): void {
    if (typeof this.source === "string" || this.fetching || this.timer) return;
    this.timer = setTimeout(() => this.fetch(), delayAfter(++this.refusedTokens));
  }

  private fetch(): void {
    const { source } = this;
    this.timer = undefined;
    if (typeof source === "string") return this.take(source);
    const waiting = setTimeout(this.tried, TOKEN_MS);
    const failed = (error: unknown): boolean => {
      this.tokenFailure =
        error instanceof LiveliteError
          ? error
          : new LiveliteError("closed", `cannot fetch the token: ${String(error)}`);
      this.tried();
      this.onChange();
      return true;
    };
    const needed = async (): Promise<string> =>
      (await source()) ?? Promise.reject(new LiveliteError("unauthorized", "there is no token"));
    this.fetching = new Fetching(needed, (token) => (clearTimeout(waiting), this.take(token)), failed);
  }

  private take(token: string): void {
    const isSame = token === this.token;
    [this.token, this.tokenFailure, this.fetching] = [token, undefined, undefined];
    this.login.send({ type: "login", token });
    // The status may not change again.
    if (isSame && this.server.reason?.code === "unauthorized") this.fetchLater();
    this.onChange();
  }

  private readonly wake = (): void => this.fetching?.tryNow();

  private stop(): void {
    globalThis.removeEventListener?.("online", this.wake);
    this.fetching?.stop();
    clearTimeout(this.timer);
    this.tried();
  }
}
