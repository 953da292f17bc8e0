/** The results that a connection holds: one for each distinct subscription, changed a whole group at a time. */

import type { Link, Message, Rider } from "./link.js";
import { LiveliteError, type Row, type Value, type WireValue, decode, rowMaker } from "./values.js";

export type AnyRow = Row | Value[];

/** Rows, with what is needed to read them. It is replaced, never changed. */
export interface Table {
  readonly columns: readonly string[];
  readonly key: readonly number[] | null;
  readonly rows: readonly AnyRow[];
}

const wireRows = new WeakMap<AnyRow, readonly WireValue[]>();

/** `next`, with `before`'s objects for the rows that are the same, or `before` itself if all are. */
export function reuse(before: Table | undefined, next: Table): Table {
  if (!before || JSON.stringify([before.columns, before.key]) !== JSON.stringify([next.columns, next.key]))
    return next;
  const print = (row: AnyRow): string => JSON.stringify(wireRows.get(row));
  const spare = new Map<string, AnyRow[]>();
  for (const row of before.rows.toReversed()) {
    const text = print(row);
    if (!spare.get(text)?.push(row)) spare.set(text, [row]);
  }
  const rows = next.rows.map((row) => spare.get(print(row))?.pop() ?? row);
  return rows.length === before.rows.length && rows.every((row, at) => row === before.rows[at])
    ? before
    : { ...next, rows };
}

export interface Watcher {
  /** Takes in the result's new state, and returns what tells the application of it. */
  refresh(): () => void;
}

export class Result implements Rider {
  table: Table | undefined;
  error: LiveliteError | undefined;
  hasEnded = false;
  /** Whether the server has answered on the present connection. */
  isCurrent = false;
  readonly watchers = new Set<Watcher>();
  readonly leave: (tellServer: boolean) => void;
  private hash: string | undefined;
  private make: (values: readonly WireValue[]) => AnyRow = (values) => values.map(decode);

  constructor(
    private readonly results: Results,
    readonly text: string,
    /** The rows of the subscription that this one takes over from. */
    private inherited: Table | undefined,
  ) {
    this.leave = results.link.board(this);
  }

  request(): object {
    return { ...JSON.parse(this.text), type: "subscribe", since: this.hash };
  }

  receive(message: Message): void {
    this.results.group.push([this, message]);
  }

  interrupted(): void {
    this.isCurrent = false;
  }

  fail(error: LiveliteError): void {
    this.end(error);
    tell([this]);
  }

  private end(error: LiveliteError): void {
    [this.error, this.hasEnded] = [error, true];
    this.results.forget(this);
  }

  apply(message: Message): void {
    this.isCurrent = true;
    this.hash = message.hash;
    this.error = message.type === "error" ? new LiveliteError(message.code, message.message) : undefined;
    if (message.type === "delta" && this.table)
      this.table = { ...this.table, rows: this.patched(this.table.rows, message) };
    if (message.type !== "snapshot") return;
    const columns = message.columns ?? [];
    try {
      if (!JSON.parse(this.text).arrays) this.make = rowMaker(columns);
    } catch (error) {
      return this.end(error as LiveliteError);
    }
    const rows = (message.rows ?? []).map((values) => this.row(values));
    this.table = reuse(this.table ?? this.inherited, { columns, key: message.key ?? null, rows });
    this.inherited = undefined;
  }

  private row(values: readonly WireValue[]): AnyRow {
    const row = this.make(values);
    wireRows.set(row, values);
    return row;
  }

  private patched(before: readonly AnyRow[], delta: Message): AnyRow[] {
    const rows = before.slice();
    for (const op of delta.ops ?? []) {
      if (op.op === "insert") rows.splice(op.at, 0, this.row(op.row));
      else if (op.op === "delete") rows.splice(op.at, 1);
      else if (op.op === "move") rows.splice(op.to, 0, ...rows.splice(op.from, 1));
      else {
        const values = op.row ?? [...(wireRows.get(rows[op.at] as AnyRow) ?? [])];
        op.set?.forEach(([column, value]) => (values[column] = value));
        rows[op.at] = this.row(values);
      }
    }
    return rows;
  }
}

/** Every watcher has its new state before the first listener runs. */
function tell(results: Iterable<Result>): void {
  const calls = [...results].flatMap((result) => [...result.watchers].map((watcher) => watcher.refresh()));
  calls.forEach((call) => call());
}

export class Results {
  group: [Result, Message][] = [];
  private readonly byText = new Map<string, Result>();

  constructor(readonly link: Link) {
    link.onMessage = (message) => {
      const isUpdate = ["snapshot", "delta", "current"].includes(message.type) || message.final === false;
      if (!isUpdate || message.more) return;
      const group = this.group.splice(0);
      group.forEach(([result, update]) => result.hasEnded || result.apply(update));
      tell(new Set(group.map(([result]) => result)));
    };
  }

  /** Half a group is worth nothing, and every watcher's status has changed. */
  connectionChanged(): void {
    this.group = [];
    if (this.link.state !== "closed") tell(this.byText.values());
  }

  join(text: string, watcher: Watcher, inherited: Table | undefined): Result {
    const result = this.byText.get(text) ?? new Result(this, text, inherited);
    this.byText.set(text, result);
    result.watchers.add(watcher);
    return result;
  }

  /** A component that is mounted again at once finds its subscription still there. */
  part(result: Result, watcher: Watcher): void {
    result.watchers.delete(watcher);
    queueMicrotask(() => result.watchers.size === 0 && this.forget(result));
  }

  forget(result: Result): void {
    if (this.byText.get(result.text) === result) this.byText.delete(result.text);
    result.leave(true);
  }
}
