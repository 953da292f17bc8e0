// `live.query` for small results and `live.incrementalQuery` for the large one. It reruns every query on a
// table that has changed, so a write ends when the database is idle again.
import { PGlite } from "@electric-sql/pglite";
import { live } from "@electric-sql/pglite/live";

export async function open(rows) {
  const db = await PGlite.create({ extensions: { live } });
  await db.exec("CREATE TABLE messages (id int PRIMARY KEY, room int, author int, ts int, body text)");
  await db.query("INSERT INTO messages SELECT * FROM json_populate_recordset(NULL::messages, $1)", [rows]);
  await db.exec("CREATE INDEX ON messages (room, ts); CREATE INDEX ON messages (author); ANALYZE");
  const follow = async (heard, method, ...args) => {
    let held;
    const query = await db.live[method](...args, (result) => heard((held = result.rows)));
    return { rows: () => held, close: () => query.unsubscribe() };
  };
  const write = async (sql, params) => {
    await db.query(sql, params);
    await db.query("SELECT 1");
  };
  return {
    room: (heard, room) =>
      follow(heard, "query", "SELECT id, ts, body FROM messages WHERE room = $1 ORDER BY ts DESC LIMIT 50", [
        room,
      ]),
    wide: (heard) =>
      follow(
        heard,
        "incrementalQuery",
        "SELECT id, ts, body FROM messages WHERE id <= 50000 ORDER BY ts",
        [],
        "id",
      ),
    group: (heard) =>
      follow(heard, "query", "SELECT room % 10 AS shard, count(*), sum(ts) FROM messages GROUP BY 1", []),
    insert: (row) =>
      write("INSERT INTO messages VALUES ($1, $2, $3, $4, $5)", [
        row.id,
        row.room,
        row.author,
        row.ts,
        row.body,
      ]),
    update: (old, change) =>
      write(`UPDATE messages SET ${Object.keys(change)} = $1 WHERE id = $2`, [
        ...Object.values(change),
        old.id,
      ]),
  };
}
