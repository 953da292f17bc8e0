/** A live query as a TanStack DB collection, whose changes show at once and are then confirmed or rolled back. */

import type { CollectionConfig, MutationFnParams, PendingMutation, SyncConfig } from "@tanstack/db";

import type { Client } from "./client.js";
import type { View } from "./rows/view.js";
import type { QuerySpec, Statement, Writes } from "./spec.js";
import { LiveliteError, type Row } from "./values.js";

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

/** By the `getKey` in a collection's config, which each call of `liveCollectionOptions` makes anew. */
const collections = new WeakMap<object, LiveCollection<never, Key>>();

function writeOf({
  collection,
  type,
  modified,
  changes,
}: PendingMutation<object>): [Client, Statement<unknown, Writes>] {
  const options = collections.get(collection.config.getKey);
  const write = options?.[type]?.(modified as never, changes as never);
  if (!options || !write)
    throw new LiveliteError("bad_request", `the collection ${collection.id} has no live write for ${type}`);
  return [options.client, write];
}

/** Sends all of a transaction's changes as one write. It is the `mutationFn` for `createTransaction`. */
export async function commitTransaction({ transaction }: MutationFnParams<object>): Promise<void> {
  const all = transaction.mutations.map(writeOf);
  const [[client, first] = []] = all;
  if (!client || !first) return;
  if (all.some(([other]) => other !== client))
    throw new LiveliteError("bad_request", "the collections of one transaction must share a client");
  // The collection drops its own change when this resolves, so the server's rows have to be there by then.
  if (all.length === 1) await client.execute(first, { sync: true });
  else await client.execute({ writes: all.map(([, write]) => write) }, { sync: true });
}

/** Whether the server answers on the present connection. */
async function isConnected(client: Client): Promise<boolean> {
  let hasBroken = client.state === "reconnecting";
  const stop = client.onState((state) => (hasBroken ||= state !== "open"));
  await client.sync().catch(() => {});
  stop();
  return !hasBroken;
}

/** Pass what it returns to `createCollection`. */
export function liveCollectionOptions<R extends object = Row, K extends Key = Key>(
  options: LiveCollection<R, K>,
): CollectionConfig<R, K> & { schema?: never } {
  const [{ client, query, id }, getKey] = [options, (row: R): K => options.getKey(row)];
  collections.set(getKey, options as unknown as LiveCollection<never, Key>);

  const sync: SyncConfig<R, K>["sync"] = ({ begin, write, commit, markReady, markError }) => {
    const [held, store] = [new Map<K, R>(), client.store(query)];
    let shown: View<R>["rows"] | undefined;
    const show = ({ rows, change }: View<R>): void => {
      // Only a snapshot passes over all the rows.
      const { gone, come } =
        change && change.from === shown ? change : { gone: [...held.values()], come: rows.toArray() };
      const now = new Map(come.map((row) => [getKey(row), row]));
      begin();
      for (const value of gone) {
        const key = getKey(value);
        if (!now.has(key) && held.delete(key)) write({ type: "delete", value });
      }
      for (const [key, value] of now) {
        if (held.get(key) !== value) write({ type: held.has(key) ? "update" : "insert", value });
        held.set(key, value);
      }
      shown = rows;
      commit();
    };
    let isReady = false;
    const fail = (error: unknown): void => {
      isReady = false;
      markError(error);
    };
    return store.subscribe(({ status, error }) => {
      // A grant also fails to come while the network is down, and a collection in error would take no offline change.
      if (status === "stalled" && error?.code === "unauthorized")
        void isConnected(client).then((is) => is && store.state.error === error && fail(error));
      else if (status === "error" || status === "stalled") return fail(error);
      if (!store.view) return;
      const isFirst = !shown;
      if (store.view.rows !== shown) show(store.view);
      // Stored rows are shown while the client is offline. After a stall, only the server can say that the rows are right.
      if (isReady || (!isFirst && status !== "live")) return;
      isReady = true;
      markReady();
    });
  };

  const handler = commitTransaction as (params: MutationFnParams<R>) => Promise<void>;
  return {
    id,
    getKey,
    sync: { sync, rowUpdateMode: "full" },
    onInsert: options.insert && handler,
    onUpdate: options.update && handler,
    onDelete: options.delete && handler,
  };
}
