// Writes come in through a collection's sync, its path for committed data, and the columns that are filtered and sorted by are indexed.
import { BTreeIndex, count, createCollection, createLiveQueryCollection, eq, lte, sum } from "@tanstack/db";

export async function open(rows) {
  let feed;
  const commit = (type, values) => {
    feed.begin();
    values.forEach((value) => feed.write({ type, value }));
    feed.commit();
  };
  const sync = (given) => {
    feed = given;
    commit("insert", rows);
    feed.markReady();
  };
  const messages = createCollection({
    getKey: (row) => row.id,
    sync: { sync },
    startSync: true,
    defaultIndexType: BTreeIndex,
  });
  await messages.preload();
  ["room", "ts", "id"].forEach((column) => messages.createIndex((row) => row[column]));
  const follow = async (shape, heard) => {
    const view = createLiveQueryCollection((q) => shape(q.from({ m: messages })));
    await view.preload();
    const subscription = view.subscribeChanges(heard);
    return { rows: () => view.toArray, close: () => (subscription.unsubscribe(), view.cleanup()) };
  };
  const shown = ({ m }) => ({ id: m.id, ts: m.ts, body: m.body });
  const totals = ({ m }) => ({ shard: m.shard, count: count(m.id), sum: sum(m.ts) });
  return {
    room: (heard, room) =>
      follow(
        (q) =>
          q
            .where(({ m }) => eq(m.room, room))
            .orderBy(({ m }) => m.ts, "desc")
            .limit(50)
            .select(shown),
        heard,
      ),
    wide: (heard) =>
      follow(
        (q) =>
          q
            .where(({ m }) => lte(m.id, 50_000))
            .orderBy(({ m }) => m.ts)
            .select(shown),
        heard,
      ),
    group: (heard) => follow((q) => q.groupBy(({ m }) => m.shard).select(totals), heard),
    insert: (row) => commit("insert", [row]),
    update: (old, change) => commit("update", [{ ...old, ...change }]),
  };
}
