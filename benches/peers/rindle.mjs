// Its queries come from a builder, which groups by a stored column and has a count but no sum.
import { createSchema, createWasmStore, le, number, string, table } from "@rindle/wasm";

export async function open(rows) {
  const columns = {
    id: number(),
    room: number(),
    shard: number(),
    author: number(),
    ts: number(),
    body: string(),
  };
  const store = await createWasmStore(
    createSchema({ tables: [table("messages").columns(columns).primaryKey("id")] }),
  );
  await store.write((tx) => rows.forEach((row) => tx.add("messages", row)));
  const follow = (query, heard) => {
    const view = query.materialize();
    view.subscribe(heard);
    return { rows: () => view.data, close: () => view.destroy() };
  };
  const all = store.query.messages;
  return {
    room: (heard, room) => follow(all.where.room(room).orderBy("ts", "desc").limit(50), heard),
    wide: (heard) => follow(all.where.id(le(50_000)).orderBy("ts", "asc"), heard),
    group: (heard) => follow(all.groupBy("shard").count(), heard),
    insert: (row) => store.write((tx) => tx.add("messages", row)),
    update: (old, change) => store.write((tx) => tx.edit("messages", old, { ...old, ...change })),
  };
}
