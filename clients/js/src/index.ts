/** Live SQLite queries from a livelite server. */

import { type Change, type ChangesSpec, listen } from "./feed.js";
import { type ConnectionState, Link, type Message, type Token } from "./link.js";
import { LiveQuery, type QuerySpec, type Statement } from "./live.js";
import { Results } from "./results.js";
import { LiveliteError, type Row, type WireValue, decode, encodeParams, rowMaker, safely } from "./values.js";

export type { Change, ChangesSpec } from "./feed.js";
export type { ConnectionState, Token } from "./link.js";
export type { LiveQuery, LiveState, QuerySpec, Statement } from "./live.js";
export { LiveliteError, type Params, type Row, type Value } from "./values.js";

export interface Options {
  /** A bearer token, or what fetches a fresh one for each attempt to connect. */
  token?: Token;
  /** Where writes go, if not to the same server as reads. */
  writeUrl?: string;
}

export interface Executed<R = Row> {
  version: number;
  changes: number;
  lastInsertRowid: number | bigint;
  /** What a last `RETURNING` gave. */
  rows: R[];
}

export interface Plan {
  strategy: "rows" | "window" | "groups" | "rerun";
  reason: string;
  tables: string[];
  key: number[] | null;
  /** What a write to each of `tables` costs the subscriptions that share this statement. */
  writes: { table: string; wakes: "matching" | "all"; effect: "patch" | "rerun" }[];
}

type OnError = (error: LiveliteError) => void;
const report: OnError = (error) => console.error(error);

function endpoint(address: string): URL {
  const url = new URL(address.replace(/^ws(s?):/, "http$1:"), globalThis.location?.href);
  url.pathname = url.pathname.replace(/(\/v1\/ws)?\/*$/, "/v1/ws");
  url.hash = "";
  return url;
}

function fields({ sql, name, params }: Statement): object {
  return { sql, name, params: encodeParams(params) };
}

function rowsOf<R>(message: Message): R[] {
  return (message.rows ?? []).map(rowMaker(message.columns ?? [])) as R[];
}

/** One WebSocket for all subscriptions. While it reconnects, requests wait. */
class Client {
  private readonly reads: Link;
  private writes: Link | undefined;
  private readonly results: Results;
  private readonly stateListeners = new Set<(state: ConnectionState) => void>();

  constructor(
    urls: readonly string[],
    private readonly options: Options,
  ) {
    this.reads = new Link(urls.map(endpoint), options.token, () => {
      this.results.connectionChanged();
      this.stateListeners.forEach((listener) => safely(listener, this.state));
    });
    this.results = new Results(this.reads);
  }

  /** Rejects if the first connection fails. The client is then closed, and every listener gets the error. */
  get ready(): Promise<void> {
    return this.reads.ready;
  }

  get state(): ConnectionState {
    return this.reads.state;
  }

  /** Returns what stops the calls. */
  onState(listener: (state: ConnectionState) => void): () => void {
    this.stateListeners.add(listener);
    return () => void this.stateListeners.delete(listener);
  }

  /** Calls `onRows` with all the rows whenever they change, and `onError` when the query stalls or ends. */
  subscribe<R = Row>(
    spec: QuerySpec,
    onRows?: (rows: readonly R[]) => void,
    onError: OnError = report,
  ): LiveQuery<R> {
    const query = this.store<R>(spec);
    let [shown, told]: [unknown, unknown] = [undefined, undefined];
    const tell = (): void => {
      const { rows, status, error } = query.state;
      if (status === "live" && rows !== shown) {
        shown = rows;
        safely(onRows, rows);
      } else if (error && error !== told && !(status === "closed" && this.reads.isClosing)) {
        [told, shown] = [error, undefined];
        safely(onError, error);
      }
    };
    // The first call always comes after this method has returned, even where the rows are at hand.
    let hasReturned = false;
    query.subscribe(() => (hasReturned ? tell() : queueMicrotask(tell)));
    hasReturned = true;
    return query;
  }

  /** A query that is live only while something subscribes to it, as a Svelte component does. */
  store<R = Row>(spec: QuerySpec): LiveQuery<R> {
    return new LiveQuery(this.results, spec);
  }

  async query<R = Row>(statement: Statement): Promise<R[]> {
    return rowsOf(await this.reads.ask({ type: "query", ...fields(statement) }));
  }

  /**
   * Runs statements as one transaction. With `sync`, it resolves only once the subscriptions show it.
   * If the connection breaks first, it rejects with `outcome_unknown`, and is never sent again.
   */
  async execute<R = Row>(
    statement: Statement & { sync?: boolean },
    { sync = statement.sync } = {},
  ): Promise<Executed<R>> {
    const done = await this.writer().ask({ type: "execute", ...fields(statement) });
    if (sync) await this.sync();
    const lastInsertRowid = decode(done.last_insert_rowid as WireValue) as number | bigint;
    return { version: done.version, changes: done.changes as number, lastInsertRowid, rows: rowsOf(done) };
  }

  /** Resolves once the subscriptions show every commit that their server had before the call. */
  async sync(): Promise<void> {
    await this.reads.ask({ type: "sync" });
  }

  async explain(statement: Statement): Promise<Plan> {
    return (await this.reads.ask({ type: "explain", ...fields(statement) })) as Message & Plan;
  }

  /** Across a reconnection the feed resumes if all its tables are tracked, and otherwise ends with `history_lost`. */
  changes(
    spec: ChangesSpec,
    onChange: (change: Change) => void,
    onError: OnError = report,
  ): { close(): void } {
    return { close: listen(this.reads, spec, onChange, onError) };
  }

  /** Closing twice is fine. */
  close(): void {
    this.reads.close();
    this.writes?.close();
  }

  private writer(): Link {
    const { writeUrl, token } = this.options;
    if (!writeUrl || this.reads.isClosing) return this.reads;
    if (!this.writes || this.writes.isClosing) this.writes = new Link([endpoint(writeUrl)], token, () => {});
    return this.writes;
  }
}

export type { Client };

/** Starts to connect, to the first of these addresses that answers. */
export function connect(urls: string | readonly string[], options: Options = {}): Client {
  if (urls.length === 0) throw new LiveliteError("bad_request", "there is no address to connect to");
  return new Client(typeof urls === "string" ? [urls] : urls, options);
}
