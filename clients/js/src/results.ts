/** The results that a connection holds: one for each distinct subscription, changed a whole group at a time. */

import { Granting, claimsOf } from "./granting.js";
import type { Handle, Link, Receiver } from "./link.js";
import type { Message, Operation } from "./messages.js";
import { type Table, isSame, patched, tableOf } from "./rows/table.js";
import { type QuerySpec, fieldsOf, optionsOf, shapeOf, storedTextOf, textOf } from "./spec.js";
import type { RowStore, StoredRows } from "./store.js";
import { LiveliteError } from "./values.js";

/** A subscription waits so long for its stored rows, by whose hash it could resume. */
const RESTORING_MS = 1000;
/** The codes for a table and for a column that are not there. */
const MISSING = ["unknown_table", "sql"];

export interface Watcher {
  /** Decodes the new rows. It returns a promise only if that cannot be done at once. */
  prepare(): Promise<void> | undefined;
  /** Takes in the result's new state, and returns what tells the application of any news. */
  refresh(): (() => void) | undefined;
}

export class Result implements Receiver {
  table: Table | undefined;
  error: LiveliteError | undefined;
  hasEnded = false;
  /** Whether the server has answered on the present connection. */
  isCurrent = false;
  readonly watchers = new Set<Watcher>();
  text: string;
  /** Whether the rows are still those of other parameters. */
  isRebinding = false;
  /** How many requests to rebind have been made since it has subscribed. Each update says how many it follows. */
  private rebinds = 0;
  private handle: Handle | undefined;
  private hash: string | undefined;
  private grant: string | undefined;
  private readonly granting: Granting | undefined;
  /** While the storage is read, the request waits, so that it can resume by the stored hash. */
  private isRestoring = false;
  private hasAwaitedTables = false;

  constructor(
    private readonly results: Results,
    public spec: QuerySpec<unknown>,
  ) {
    this.text = textOf(spec);
    void this.restore();
    if (typeof spec.grant !== "function" || results.link.isClosing) {
      this.grant = typeof spec.grant === "string" ? spec.grant : undefined;
      this.subscribe();
      return;
    }
    const stall = (error: LiveliteError): void => void ((this.error = error), tell([this]));
    this.granting = new Granting(spec.grant, (grant) => this.useGrant(grant), stall);
  }

  request(): object | undefined {
    if (this.isRestoring) return undefined;
    // Under another query, the same values may mean something else.
    if (!isSame(this.table?.header.claims, claimsOf(this.grant))) this.hash = undefined;
    this.rebinds = 0;
    const fields = { ...fieldsOf(this.spec), ...optionsOf(this.spec) };
    return { type: "subscribe", ...fields, grant: this.grant, since: this.hash, splices: true };
  }

  /** Subscribes, in place of any earlier subscription. The server sends no rows if those held are current. */
  private subscribe(): void {
    this.handle?.leave(true);
    this.results.group = this.results.group.filter(([result]) => result !== this);
    this.handle = this.results.link.register(this);
  }

  leave(): void {
    this.granting?.stop();
    this.handle?.leave(true);
    this.hasEnded = true;
  }

  private useGrant(grant: string): void {
    if (this.isAwaitingGrant) this.error = undefined;
    this.grant = grant;
    this.subscribe();
  }

  /** A result that waits for its grant is not registered with the link, which would tell it. */
  connectionChanged(): void {
    const { state, reason } = this.results.link;
    if (state === "open") this.granting?.hurry();
    else if (state === "closed" && reason && !this.handle) this.fail(reason);
  }

  private async restore(): Promise<void> {
    const { store, link } = this.results;
    const query = store && storedTextOf(this.spec);
    if (!query) return;
    const goOn = (): void => {
      this.isRestoring = false;
      link.flush();
    };
    this.isRestoring = true;
    const timer = setTimeout(goOn, RESTORING_MS);
    const stored = await store.get(query);
    clearTimeout(timer);
    try {
      if (stored && !this.hasEnded && !this.table && !this.isCurrent) this.replace(stored);
    } catch {
      // Rows that cannot be read are as good as none.
    }
    goOn();
    tell([this]);
  }

  /** Has the storage hold the present rows, or none if the query has been refused. */
  private keep(): void {
    const [{ table, hash }, { store }] = [this, this.results];
    const query = store && !this.isRebinding && storedTextOf(this.spec);
    if (query && this.hasEnded) store.keep(query);
    else if (query && table && hash)
      store.keep(query, () => ({ ...table.header, hash, rows: table.rows.toArray() }));
  }

  get isAwaitingGrant(): boolean {
    return !this.handle;
  }

  get canRebind(): boolean {
    return this.isCurrent && !this.error && !this.spec.grant && this.watchers.size === 0;
  }

  /** Has the server send just the difference. */
  rebind(spec: QuerySpec<unknown>): void {
    this.spec = spec;
    this.text = textOf(spec);
    this.isRebinding = true;
    this.rebinds++;
    this.handle?.send({ type: "rebind", params: fieldsOf(spec).params });
  }

  receive(message: Message): void {
    this.results.group.push([this, message]);
  }

  interrupted(): void {
    this.isCurrent = false;
  }

  fail(error: LiveliteError): void {
    const { isClosing } = this.results.link;
    if (error.code === "unauthorized" && !isClosing && this.granting?.refused()) {
      [this.handle, this.isCurrent] = [undefined, false];
    } else if (this.results.isOnDevice && !this.hasAwaitedTables && MISSING.includes(error.code)) {
      this.awaitTables(error);
    } else {
      this.end(error);
      if (!isClosing) this.keep();
    }
    tell([this]);
  }

  /** A device has its tables from its server, so a query can be ahead of them: at the first start, or after a deployment. */
  private awaitTables(error: LiveliteError): void {
    [this.handle, this.isCurrent, this.hasAwaitedTables] = [undefined, false, true];
    this.results.link.ask({ type: "sync", server: true }).then(
      () => this.hasEnded || this.subscribe(),
      () => this.hasEnded || this.fail(error),
    );
  }

  /** The server would go on under the old parameters. */
  private refuse(error: LiveliteError): void {
    this.table = undefined;
    this.end(error);
  }

  private end(error: LiveliteError): void {
    [this.error, this.hasEnded] = [error, true];
    this.results.forget(this);
  }

  apply(message: Message): void {
    this.isRebinding = (message.rebinds ?? 0) !== this.rebinds;
    if (message.refused && !this.isRebinding)
      return this.refuse(new LiveliteError(message.code, message.message));
    this.granting?.accepted();
    // Should the update not fit, the next connection brings a snapshot.
    this.hash = undefined;
    if (message.type === "snapshot") {
      const { hash, columns, key = null, rows } = message as Required<Message>;
      this.replace({ hash, columns, key, rows, claims: claimsOf(this.grant) });
    } else if (message.type !== "error") {
      if (!this.table) throw new Error("an update has come before its snapshot");
      if (message.type === "delta") this.table = patched(this.table, message.ops as Operation[]);
    }
    [this.isCurrent, this.hash] = [true, message.hash];
    const hasStalled = message.type === "error" && !this.isRebinding;
    this.error = hasStalled ? new LiveliteError(message.code, message.message) : undefined;
    this.keep();
  }

  private replace({ hash, columns, key, claims, rows }: StoredRows): void {
    this.table = tableOf({ columns, key, claims }, rows);
    this.hash = hash;
  }
}

/** Every watcher has its new state before the first listener runs. */
export function refreshAll(watchers: readonly Watcher[]): Promise<void> | undefined {
  const refresh = (): void => watchers.map((watcher) => watcher.refresh()).forEach((call) => call?.());
  const waits = watchers.map((watcher) => watcher.prepare()).filter(Boolean);
  return waits.length > 0 ? Promise.all(waits).then(refresh) : void refresh();
}

function tell(results: Iterable<Result>): Promise<void> | undefined {
  const watchers = new Set<Watcher>();
  for (const result of results) result.watchers.forEach((watcher) => watchers.add(watcher));
  return refreshAll([...watchers]);
}

export class Results {
  group: [Result, Message][] = [];
  private readonly byText = new Map<string, Result>();
  /** By shape, those that have lost a watcher in this turn. */
  private readonly left = new Map<string, Result>();

  constructor(
    readonly link: Link,
    readonly store: RowStore | undefined,
    readonly isOnDevice: boolean,
  ) {
    link.listen((isGreeting) => isGreeting || this.connectionChanged());
    link.onMessage = (message) => {
      const isUpdate = ["snapshot", "delta", "current"].includes(message.type) || message.final === false;
      if (!isUpdate || message.more) return undefined;
      const group = this.group.splice(0);
      group.forEach(([result, update]) => result.hasEnded || result.apply(update));
      return tell(group.map(([result]) => result));
    };
  }

  /** Half a group is worth nothing, and every watcher's status has changed. */
  private connectionChanged(): void {
    this.group = [];
    [...this.byText.values()].forEach((result) => result.connectionChanged());
    if (this.link.state !== "closed") tell(this.byText.values());
  }

  join(spec: QuerySpec<unknown>, watcher: Watcher): Result {
    const result = this.byText.get(textOf(spec)) ?? this.takeOver(spec) ?? new Result(this, spec);
    this.byText.set(result.text, result);
    result.watchers.add(watcher);
    return result;
  }

  /** A subscription that has just been left, and differs only in its parameters, is rebound. */
  private takeOver(spec: QuerySpec<unknown>): Result | undefined {
    const result = this.left.get(shapeOf(spec));
    if (!result?.canRebind || this.byText.get(result.text) !== result) return undefined;
    this.byText.delete(result.text);
    result.rebind(spec);
    return result;
  }

  /** A component that is mounted again at once finds its subscription still there. */
  part(result: Result, watcher: Watcher): void {
    result.watchers.delete(watcher);
    this.left.set(shapeOf(result.spec), result);
    queueMicrotask(() => {
      this.left.clear();
      if (result.watchers.size === 0) this.forget(result);
    });
  }

  forget(result: Result): void {
    if (this.byText.get(result.text) === result) this.byText.delete(result.text);
    result.leave();
  }
}
