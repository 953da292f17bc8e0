/** A live query as the application holds it. */

import type { Result, Results, Table, Watcher } from "./results.js";
import { type LiveliteError, type Params, type Row, encodeParams, safely } from "./values.js";

/** SQL, or the name of one of the server's statements. */
export type Statement = ({ sql: string; name?: never } | { name: string; sql?: never }) & { params?: Params };

export type QuerySpec = Statement & {
  /** One SQL expression on the result's columns. */
  filter?: string;
  /** Columns that you know to be unique. */
  key?: readonly string[];
  /** After a change, wait this long and get the net effect. */
  windowMs?: number;
  label?: string;
  /** Rows are arrays and not objects, so column names may repeat. */
  arrays?: boolean;
};

export interface LiveState<R = Row> {
  /** Unchanged rows stay the same objects. They are out of date unless `status` is `live`. */
  readonly rows: readonly R[];
  /** `stalled` and `reconnecting` pass by themselves; `error` and `closed` are final. */
  readonly status: "loading" | "live" | "reconnecting" | "stalled" | "error" | "closed";
  readonly error: LiveliteError | undefined;
  readonly columns: readonly string[];
  /** The columns, by index, that identify a row. */
  readonly key: readonly number[] | null;
}

export const LOADING: LiveState<never> = {
  rows: [],
  status: "loading",
  error: undefined,
  columns: [],
  key: null,
};

/** The same for equal queries. */
export function textOf({ sql, name, params, filter, key, windowMs, label, arrays }: QuerySpec): string {
  return JSON.stringify({
    sql,
    name,
    params: encodeParams(params),
    filter,
    key,
    window_ms: windowMs,
    label,
    arrays,
  });
}

/** A query that is live for as long as it has a subscriber. It is a store as Svelte and React know them. */
export class LiveQuery<R = Row> {
  private current: LiveState<R> = LOADING;
  private result: Result | undefined;
  private table: Table | undefined;
  private text: string;
  private readonly subscribers = new Set<{ run: (state: LiveState<R>) => void }>();
  private readonly watcher: Watcher = { refresh: () => this.refresh() };

  /** @internal */
  constructor(
    private readonly results: Results,
    private readonly spec: QuerySpec,
  ) {
    this.text = textOf(spec);
  }

  get state(): LiveState<R> {
    return this.current;
  }

  get rows(): readonly R[] {
    return this.current.rows;
  }

  /** Calls `run` with the state now and at each change. Returns what stops that. */
  readonly subscribe = (run: (state: LiveState<R>) => void): (() => void) => {
    const subscriber = { run };
    if (!this.result && this.current.status !== "closed") this.join();
    this.subscribers.add(subscriber);
    safely(run, this.current);
    return () => {
      if (this.subscribers.delete(subscriber) && this.subscribers.size === 0) this.part();
    };
  };

  /** Changes the parameters. The old rows stay, as `loading`, until the new ones come. */
  rebind(params: Params): void {
    this.text = textOf({ ...this.spec, params });
    if (!this.result) return;
    this.part();
    this.join()();
  }

  /** Closing twice is fine. */
  close(): void {
    this.part();
    this.show({ ...this.current, status: "closed" })();
    this.subscribers.clear();
  }

  private join(): () => void {
    this.result = this.results.join(this.text, this.watcher, this.table);
    return this.refresh();
  }

  private part(): void {
    if (this.result) this.results.part(this.result, this.watcher);
    this.result = undefined;
  }

  private refresh(): () => void {
    if (!this.result) return () => {};
    const { table, error, hasEnded, isCurrent } = this.result;
    this.table = table ?? this.table;
    let status: LiveState["status"] = error ? "stalled" : "live";
    if (hasEnded) status = error?.code === "closed" && table ? "closed" : "error";
    else if (!isCurrent) status = table ? "reconnecting" : "loading";
    return this.show({
      ...LOADING,
      ...(this.table as Pick<LiveState<R>, "rows"> | undefined),
      status,
      error,
    });
  }

  private show(state: LiveState<R>): () => void {
    const old = this.current;
    if (state.rows === old.rows && state.status === old.status && state.error === old.error) return () => {};
    this.current = state;
    return () =>
      [...this.subscribers].forEach((one) => this.subscribers.has(one) && safely(one.run, this.current));
  }
}
