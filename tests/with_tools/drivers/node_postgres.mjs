// Rebuilds a result from a cursor with node-postgres, and compares it with a fresh query.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const pg = createRequire(new URL("../../../clients/js/", import.meta.url))("pg");
const client = new pg.Client(process.argv[2]);
await client.connect();
await client.query("DECLARE c CURSOR FOR SUBSCRIBE (SELECT * FROM items WHERE id > $1 ORDER BY place)", [0]);
await client.query("INSERT INTO items VALUES ($3, $2, $1)", [Buffer.of(0, 200), 0, "9007199254740995"]);
await client.query("UPDATE items SET place = 9 WHERE id = 1; DELETE FROM items WHERE id = 2");

let rows = [];
for (const { _op, _at, _to, id, place, data } of (await client.query("FETCH ALL c")).rows) {
  if (_op === "reset") rows = [];
  if (["delete", "update", "move"].includes(_op)) rows.splice(_at, 1);
  if (["insert", "update", "move"].includes(_op)) rows.splice(_to ?? _at, 0, { id, place, data });
}
assert.deepEqual(rows, (await client.query("SELECT * FROM items ORDER BY place")).rows);
assert.deepEqual(rows[0], { id: "9007199254740995", place: "0", data: Buffer.of(0, 200) });
await client.end();
