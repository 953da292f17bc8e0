/** A live query as the application holds it. */

import { type Result, type Results, type Watcher, refreshAll } from "./results.js";
import type { Table } from "./rows/table.js";
import { type View, viewOf } from "./rows/view.js";
import { type QuerySpec, shapeOf, textOf } from "./spec.js";
import { LiveliteError, type Params, type Row, safely } from "./values.js";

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

/** The array of rows is made only if somebody asks for it. */
function stateOf<R>(
  view: View<R> | undefined,
  status: LiveState["status"],
  error?: LiveliteError,
): LiveState<R> {
  if (!view) return { ...LOADING, status, error };
  const [{ rows }, { columns, key }] = [view, view.table.header];
  return {
    get rows() {
      return rows.toArray();
    },
    status,
    error,
    columns,
    key,
  };
}

/** A query that is live for as long as it has a subscriber. It is a store as Svelte and React know them. */
export class LiveQuery<R = Row> {
  /** @internal What `state` shows. */
  view: View<R> | undefined;
  private current: LiveState<R> = LOADING;
  private result: Result | undefined;
  /** The latest view that this query's own way of decoding has made. */
  private decoded: View<R> | undefined;
  private failure: LiveliteError | undefined;
  private readonly subscribers = new Set<{ run: (state: LiveState<R>) => void }>();
  private readonly watcher: Watcher = { prepare: () => this.prepare(), refresh: () => this.refresh() };

  /** @internal */
  constructor(
    private readonly results: Results,
    private spec: QuerySpec<R>,
    previous?: LiveQuery<R>,
  ) {
    textOf(spec); // Parameters that cannot be bound are an error here and now.
    if (!previous) return;
    this.view = previous.view;
    this.current = stateOf(this.view, "loading");
    if (shapeOf(previous.spec) === shapeOf(spec) && !previous.spec.decode === !spec.decode)
      this.decoded = previous.decoded;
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

  /** Changes the parameters, and only the difference is sent. The old rows stay, as `loading`, until that comes. */
  rebind(params: Params): void {
    const spec = { ...this.spec, params };
    textOf(spec);
    this.spec = spec;
    if (!this.result) return;
    this.part();
    this.join();
  }

  /** Closing twice is fine. */
  close(): void {
    this.part();
    this.show(this.view, "closed", this.current.error)?.();
    this.subscribers.clear();
  }

  private join(): void {
    this.result = this.results.join(this.spec, this.watcher);
    void refreshAll([this.watcher]);
  }

  private part(): void {
    if (this.result) this.results.part(this.result, this.watcher);
    this.result = undefined;
  }

  /** The result's rows, unless they are those of other parameters. */
  private latest(): Table | undefined {
    return this.result?.isRebinding ? undefined : this.result?.table;
  }

  private prepare(): Promise<void> | undefined {
    const table = this.latest();
    if (!table || table === this.decoded?.table) return undefined;
    const keep = (view: View<R>): undefined => {
      if (table === this.latest()) this.decoded = view;
    };
    const fail = (error: unknown): undefined => {
      this.failure =
        error instanceof LiveliteError
          ? error
          : new LiveliteError("bad_request", `a row cannot be decoded: ${String(error)}`);
    };
    try {
      const view = viewOf(table, this.spec, this.decoded);
      return view instanceof Promise ? view.then(keep, fail) : keep(view);
    } catch (error) {
      return fail(error);
    }
  }

  private refresh(): (() => void) | undefined {
    if (!this.result) return undefined;
    const [table, { error, hasEnded, isCurrent }] = [this.latest(), this.result];
    if (this.failure) {
      this.part();
      return this.show(this.view, "error", this.failure);
    }
    // A later refresh is under way, with the rows that are missing.
    if (table && table !== this.decoded?.table) return undefined;
    let status: LiveState["status"] = error ? "stalled" : "live";
    if (hasEnded) status = error?.code === "closed" && this.result.table ? "closed" : "error";
    else if (!isCurrent && !(error && this.result.isAwaitingGrant))
      status = table ? "reconnecting" : "loading";
    else if (!table && !error) status = "loading";
    // With nothing to show, the application hears why the first connection has failed.
    const { hasOpened, reason } = this.results.link;
    const refusal = !table && !hasOpened && status === "loading" ? reason : undefined;
    return this.show(table ? this.decoded : this.view, refusal ? "reconnecting" : status, error ?? refusal);
  }

  /** Returns what tells the subscribers, if there is news. */
  private show(
    view: View<R> | undefined,
    status: LiveState["status"],
    error: LiveliteError | undefined,
  ): (() => void) | undefined {
    const isNews =
      view?.rows !== this.view?.rows || status !== this.current.status || error !== this.current.error;
    this.view = view;
    if (!isNews) return undefined;
    this.current = stateOf(view, status, error);
    return () => {
      for (const one of [...this.subscribers]) if (this.subscribers.has(one)) safely(one.run, this.current);
    };
  }
}
