/** A live query as a TanStack DB collection, whose changes show at once and are then confirmed or rolled back. */

import type { CollectionConfig, MutationFnParams, SyncConfig } from "@tanstack/db";

import type { Client } from "./client.js";
import type { LiveState } from "./live.js";
import type { QuerySpec, Statement, Writes } from "./spec.js";
import type { Row } from "./values.js";

type Key = string | number;

export interface LiveCollection<R extends object, K extends Key> {
  client: Client;
  query: QuerySpec<R>;
  getKey: (row: R) => K;
  id?: string;
  /** Each gives the write for one row. Without it, the collection refuses that kind of change. */
  insert?: (row: R) => Statement<unknown, Writes>;
  update?: (row: R, changes: Partial<R>) => Statement<unknown, Writes>;
  delete?: (row: R) => Statement<unknown, Writes>;
}

/** Pass what it returns to `createCollection`. */
export function liveCollectionOptions<R extends object = Row, K extends Key = Key>(
  options: LiveCollection<R, K>,
): CollectionConfig<R, K> & { schema?: never } {
  const { client, query, getKey, id } = options;

  const sync: SyncConfig<R, K>["sync"] = ({ begin, write, commit, markReady, markError }) => {
    let held = new Map<K, R>();
    return client.store(query).subscribe(({ rows, status, error }: LiveState<R>) => {
      if (status === "error") markError(error);
      if (status !== "live") return;
      const now = new Map(rows.map((row) => [getKey(row), row]));
      begin();
      for (const [key, value] of held) if (!now.has(key)) write({ type: "delete", value });
      for (const [key, value] of now)
        if (held.get(key) !== value) write({ type: held.has(key) ? "update" : "insert", value });
      held = now;
      commit();
      markReady();
    });
  };

  // The collection drops its own change when this resolves, so the server's rows have to be there by then.
  const handler = (statement: ((row: R, changes: Partial<R>) => Statement<unknown, Writes>) | undefined) =>
    statement &&
    (async ({ transaction }: MutationFnParams<R>): Promise<void> => {
      for (const { modified, changes } of transaction.mutations)
        await client.execute(statement(modified, changes as Partial<R>));
      await client.sync();
    });

  return {
    id,
    getKey,
    sync: { sync, rowUpdateMode: "full" },
    onInsert: handler(options.insert),
    onUpdate: handler(options.update),
    onDelete: handler(options.delete),
  };
}
