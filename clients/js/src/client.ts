/** What the application holds: its subscriptions and requests, over one connection. */

import type { ConnectionState, Dial } from "./connection.js";
import type { Device, MakeDevice, Progress, Standing } from "./device.js";
import { type Change, type ChangesSpec, listen } from "./feed.js";
import { type Following, follow } from "./follow.js";
import { claimsOf, fetchGrant } from "./granting.js";
import { Link } from "./link.js";
import { LiveQuery } from "./live.js";
import type { Message } from "./messages.js";
import { MemoryOutbox, type Outbox, type PendingWrite, type RefusedWrite } from "./outbox.js";
import { Results } from "./results.js";
import { delayAfter, fetchThrice } from "./retry.js";
import type {
  AnyCall,
  Call,
  NamedQuery,
  Queries,
  QuerySpec,
  RowOf,
  Shapes,
  Statement,
  Writes,
} from "./spec.js";
import { fieldsOf } from "./spec.js";
import type { OnStoredWriteError, Store } from "./store.js";
import {
  LiveliteError,
  type Params,
  type Row,
  type WireValue,
  decode,
  encodeParams,
  rowMaker,
  safely,
} from "./values.js";
import { oneAtATime, sentinelOf } from "./watch.js";

/** How long a write with `sync` waits for a replica to have the write, and how often the replica is asked at least. */
const REPLICA_MS = 300_000;
const REPLICA_PAUSE_MS = 1000;

export interface Executed<R = Row> {
  version: number;
  changes: number;
  lastInsertRowid: number | bigint;
  /** What the last `RETURNING` gave. */
  rows: R[];
  /** On a device, the write's id, for `outcome`. */
  write?: string;
}

/** Writes that run in order, all or nothing. */
export interface Batch {
  writes: readonly Statement<unknown, Writes>[];
}

export interface ExecutedBatch {
  version: number;
  /** One for each write. */
  results: Executed<unknown>[];
  /** On a device, the batch's id, for `outcome`. */
  write?: string;
}

export interface Plan {
  strategy: "rows" | "window" | "groups" | "rerun";
  reason: string;
  tables: string[];
  key: number[] | null;
  /** What a write to each of `tables` costs the subscriptions that share this statement. */
  writes: { table: string; wakes: "matching" | "all"; effect: "patch" | "rerun" }[];
  /** The operators that keep the result up to date. */
  tree: PlanNode;
}

export interface PlanNode {
  operator: "rows" | "groups" | "order" | "recursion" | "clock" | "rerun";
  /** The most that it works out again for one changed row. */
  cost: "row" | "subtree" | "group" | "partition" | "scan" | "rerun";
  tables: string[];
  detail: string;
  children: PlanNode[];
}

/** How the connection is doing, or on a device, that to its server. It is replaced, never changed. */
export interface Status {
  readonly state: ConnectionState;
  /** Why the client is reconnecting or closed. An expired token has the code `unauthorized`. */
  readonly reason: LiveliteError | undefined;
  /** How many writes have had no answer yet. */
  readonly pending: number;
  /** How many refusals wait in `refusedWrites`. */
  readonly refused: number;
  /** On a device, while a large download is under way. */
  readonly progress?: Progress;
}

export interface Setup {
  dialWrites?: Dial;
  device?: MakeDevice | undefined;
  store?: Store;
  onStoredWriteError?: OnStoredWriteError;
}

type Sync = { sync?: boolean };
type OnError = (error: LiveliteError) => void;
const report: OnError = (error) => console.error(error);

async function rowsOf<R>(
  { rows = [], columns = [] }: Message,
  statement: Statement<R>,
  grant?: string,
): Promise<R[]> {
  const values = (row: WireValue[]) => row.map(decode);
  return statement.decode
    ? statement.decode(rows.map(values), columns, claimsOf(grant))
    : (rows.map(rowMaker(columns)) as R[]);
}

function idOf({ write }: Message): { write?: string } {
  return write === undefined ? {} : { write: String(write) };
}

async function executedOf<R>(done: Message, statement: Statement<R, Writes>): Promise<Executed<R>> {
  const lastInsertRowid = decode(done.last_insert_rowid as WireValue) as number | bigint;
  return {
    version: done.version,
    changes: done.changes as number,
    lastInsertRowid,
    rows: await rowsOf(done, statement),
    ...idOf(done),
  };
}

/** One connection for all subscriptions. While it reconnects, requests wait. */
export class Client {
  private readonly reads: Link;
  private writes: Link | undefined;
  private readonly results: Results;
  private readonly outbox: Outbox;
  private readonly device: Device | undefined;
  private current: Status = { state: "connecting", reason: undefined, pending: 0, refused: 0 };
  /** The revision of the outbox that `current` stands for. */
  private revision: object | undefined;
  private readonly statusListeners = new Set<(status: Status) => void>();

  /** @internal */
  constructor(
    dial: Dial,
    private readonly setup: Setup = {},
  ) {
    const [{ store, onStoredWriteError }, tellStatus] = [setup, () => this.tellStatus()];
    this.reads = new Link(dial);
    this.results = new Results(this.reads, store?.rows, Boolean(setup.device));
    this.device = setup.device?.(this, this.reads, () => this.device && tellStatus());
    this.outbox =
      this.device ??
      store?.outbox(this.writer(), tellStatus, onStoredWriteError) ??
      new MemoryOutbox(() => this.writer(), tellStatus);
    this.reads.listen(tellStatus);
  }

  /** Rejects if the first connection fails. The client goes on trying until it is closed. */
  get ready(): Promise<void> {
    return this.reads.ready;
  }

  get state(): ConnectionState {
    return this.standing.state;
  }

  get status(): Status {
    return this.current;
  }

  /** How many writes have had no answer yet. With a storage, those of other tabs and of earlier pages count too. */
  get pending(): number {
    return this.outbox.count;
  }

  /** Those writes, in the order in which they will run. */
  pendingWrites(): PendingWrite[] {
    return this.outbox.pending();
  }

  /** The stored writes that the server has refused after their page was gone, or on a device, at any time. Each stays until it is dismissed. */
  refusedWrites(): RefusedWrite[] {
    return this.outbox.refused();
  }

  /** Forgets a refused write, or gives up a pending write that cannot have happened. Resolves to whether it has. */
  dismiss(id: string): Promise<boolean> {
    return this.outbox.dismiss(id);
  }

  /** Calls `listener` at each new state, with the reason for it. Returns what stops the calls. */
  onState(listener: (state: ConnectionState, reason?: LiveliteError) => void): () => void {
    let told = this.state;
    return this.onStatus(({ state, reason }) => state === told || listener((told = state), reason));
  }

  /** Calls `listener` at each new state or reason, and when the pending or refused writes change. Returns what stops the calls. */
  onStatus(listener: (status: Status) => void): () => void {
    this.statusListeners.add(listener);
    return () => void this.statusListeners.delete(listener);
  }

  /** Calls `onRows` with all the rows whenever they change, and `onError` when the query stalls or ends. */
  subscribe<N extends keyof Queries>(
    spec: NamedQuery<N>,
    onRows?: (rows: readonly RowOf<Queries, N>[]) => void,
    onError?: OnError,
  ): LiveQuery<RowOf<Queries, N>>;
  subscribe<R = Row>(
    spec: QuerySpec<R>,
    onRows?: (rows: readonly R[]) => void,
    onError?: OnError,
  ): LiveQuery<R>;
  subscribe<R>(
    spec: QuerySpec<R>,
    onRows?: (rows: readonly R[]) => void,
    onError: OnError = report,
  ): LiveQuery<R> {
    const query = this.store<R>(spec);
    let [shown, told]: [unknown, unknown] = [undefined, undefined];
    let hasShown = false;
    const tell = (): void => {
      const { rows, columns, status, error } = query.state;
      // The first rows may be those from the storage.
      const isFirst = !hasShown && columns.length > 0 && status !== "error";
      if (isFirst || (status === "live" && rows !== shown)) {
        [shown, hasShown] = [rows, true];
        safely(onRows, rows);
      }
      if (error && error !== told && !(status === "closed" && this.reads.isClosing)) {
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

  /** A query that is live only while something subscribes to it, as a Svelte component does. While it loads, it shows the rows of `previous`. */
  store<N extends keyof Queries>(spec: NamedQuery<N>): LiveQuery<RowOf<Queries, N>>;
  store<R = Row>(spec: QuerySpec<R>, previous?: LiveQuery<R>): LiveQuery<R>;
  store<R>(spec: QuerySpec<R>, previous?: LiveQuery<R>): LiveQuery<R> {
    return new LiveQuery(this.results, spec, previous);
  }

  query<N extends keyof Queries>(statement: Call<Queries, N>): Promise<RowOf<Queries, N>[]>;
  query<R = Row>(statement: Statement<R>): Promise<R[]>;
  async query<R>(statement: Statement<R>): Promise<R[]> {
    // Without a grant to wait for, it keeps its place among the other requests.
    const given = statement.grant;
    const grant = typeof given === "function" ? await fetchThrice(() => fetchGrant(given)) : given;
    return rowsOf(await this.reads.ask({ type: "query", grant, ...fieldsOf(statement) }), statement, grant);
  }

  /**
   * Runs statements as one transaction. With `sync`, it resolves only once the subscriptions show it.
   * If the connection breaks first, the write is sent again where the server remembers writes, and happens once.
   * Elsewhere it rejects with `outcome_unknown`.
   */
  execute<N extends keyof Writes>(
    statement: Call<Writes, N> & Sync,
    options?: Sync,
  ): Promise<Executed<RowOf<Writes, N>>>;
  execute<R = Row>(statement: Statement<R, Writes> & Sync, options?: Sync): Promise<Executed<R>>;
  execute(batch: Batch & Sync, options?: Sync): Promise<ExecutedBatch>;
  async execute<R>(
    write: (Statement<R, Writes> | Batch) & Sync,
    { sync = write.sync } = {},
  ): Promise<Executed<R> | ExecutedBatch> {
    const fields = "writes" in write ? { writes: write.writes.map(fieldsOf) } : fieldsOf(write);
    const done = await this.send(fields, sync);
    if (!("writes" in write)) return executedOf(done, write);
    const [{ version }, results] = [done, done.results as Message[]];
    const each = write.writes.map((one, at) => executedOf({ ...(results[at] as Message), version }, one));
    return { version, results: await Promise.all(each), ...idOf(done) };
  }

  /** Runs a write once for each entry, all or nothing. `changes` is their sum, and an error has the entry's `index`. */
  executeMany<N extends keyof Writes>(
    write: { name: N },
    each: Iterable<Call<Writes, N>["params"]>,
    options?: Sync,
  ): Promise<Executed<RowOf<Writes, N>>>;
  executeMany<R = Row>(
    write: Statement<R, Writes>,
    each: Iterable<Params>,
    options?: Sync,
  ): Promise<Executed<R>>;
  async executeMany<R>(
    write: Statement<R, Writes>,
    entries: Iterable<Params | undefined>,
    { sync }: Sync = {},
  ): Promise<Executed<R>> {
    const each: object[] = [];
    try {
      for (const params of entries) each.push(encodeParams(params, write.bindsReals));
    } catch (error) {
      throw error instanceof LiveliteError
        ? new LiveliteError(error.code, error.message, { index: each.length })
        : error;
    }
    return executedOf(await this.send({ sql: write.sql, name: write.name, each }, sync), write);
  }

  /**
   * Runs a script as one transaction whose foreign keys are checked only at its end, as rebuilding a table needs.
   * It resolves once the subscriptions show the change.
   */
  async migrate(script: string): Promise<void> {
    await this.send({ type: "migrate", sql: script }, true);
  }

  /**
   * Resolves once the subscriptions show every commit that their server had before the call.
   * On a device, that is every commit to its file. With `server`, it also waits for the server's rows and its answers to all writes.
   */
  async sync({ server }: { server?: boolean } = {}): Promise<void> {
    await this.reads.ask({ type: "sync", server });
  }

  /** On a device, keeps a shape's rows in the file. `onError` hears if the server ends the shape after it was `ready`. */
  follow(shape: AnyCall<Shapes>, onError: OnError = report): Following {
    return follow(this.reads, fieldsOf(shape), onError);
  }

  /** On a device, resolves once the server has run the write with this id, and rejects with the reason if it has refused. */
  async outcome(write: string): Promise<void> {
    await this.reads.ask({ type: "outcome", write: Number(write) });
  }

  async explain(statement: Statement<unknown>): Promise<Plan> {
    return (await this.reads.ask({ type: "explain", ...fieldsOf(statement) })) as Message & Plan;
  }

  /** Across a reconnection the feed resumes if all its tables are tracked, and otherwise ends with `history_lost`. */
  changes(
    spec: ChangesSpec,
    onChange: (change: Change) => void,
    onError: OnError = report,
  ): { close(): void } {
    return { close: listen(this.reads, spec, onChange, onError) };
  }

  /**
   * Calls `call` once the tables are watched, and again after any process has changed one of them.
   * It is for a query that cannot be given as SQL, such as Prisma's. `onError` also gets what `call` throws.
   */
  watch(
    tables: string | readonly string[],
    call: () => unknown,
    onError: (error: unknown) => void = console.error,
  ): { close(): void } {
    const again = oneAtATime(
      () => query.state.status === "closed" || call(),
      (error) => safely(onError, error),
    );
    const query: LiveQuery<unknown> = this.subscribe(
      { sql: sentinelOf([tables].flat()), label: "watch" },
      again,
      onError,
    );
    return { close: () => query.close() };
  }

  /** Closing twice is fine. */
  close(): void {
    this.reads.close();
    this.writes?.close();
  }

  /** @internal Closes the client, and gives every listener this error. */
  end(error: LiveliteError): void {
    this.reads.close(error);
  }

  /** @internal Resolves once an engine of the client's own can be used, and otherwise closes the client. */
  async opened(): Promise<void> {
    try {
      await this.ready;
      await this.device?.ready;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  private get standing(): Standing {
    return this.device?.standing ?? this.reads;
  }

  private async send(fields: object, sync: boolean | undefined): Promise<Message> {
    const { done, writeId } = await this.outbox.send(fields);
    if (sync) await this.syncAfter(this.setup.dialWrites && writeId);
    return done;
  }

  /** A replica says `busy` until its file has the write with this id. */
  private async syncAfter(after: string | undefined): Promise<void> {
    for (let [tries, end] = [1, Date.now() + REPLICA_MS]; after && Date.now() < end; tries++) {
      try {
        return void (await this.reads.ask({ type: "sync", after }));
      } catch (error) {
        if ((error as LiveliteError).code !== "busy") break;
        await new Promise((resolve) =>
          setTimeout(resolve, Math.min(delayAfter(tries) / 4, REPLICA_PAUSE_MS)),
        );
      }
    }
    await this.sync();
  }

  private tellStatus(): void {
    const [{ state, reason, progress }, { count: pending, revision }, was] = [
      this.standing,
      this.outbox,
      this.current,
    ];
    const isSame = state === was.state && reason === was.reason && progress === was.progress;
    if (isSame && pending === was.pending && revision === this.revision) return;
    this.current = {
      state,
      reason,
      pending,
      refused: this.outbox.refused().length,
      ...(progress && { progress }),
    };
    this.revision = revision;
    this.statusListeners.forEach((listener) => safely(listener, this.current));
  }

  private writer(): Link {
    const { dialWrites } = this.setup;
    return dialWrites && !this.reads.isClosing ? (this.writes ??= new Link(dialWrites)) : this.reads;
  }
}
