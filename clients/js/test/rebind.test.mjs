import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "../dist/client.js";
import { dialServers } from "../dist/socket.js";
import { TASKS, application, dice, eventually, serve } from "./support.mjs";

const MANY = `${TASKS}; WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO tasks SELECT i, i % 3, 't' || i FROM n`;

/** A client, with every message that it gets. */
async function overhear(t) {
  const { path, sqlite } = application(t, MANY);
  const [dial, heard] = [dialServers([(await serve(t, path)).url]), []];
  const client = new Client((events, isFirst) =>
    dial({ ...events, message: (text) => (heard.push(JSON.parse(text)), events.message(text)) }, isFirst),
  );
  t.after(() => client.close());
  return { client, heard, sqlite };
}

test("growing LIMIT from 1,000 to 1,050 sends 50 rows, and the old rows stay meanwhile", async (t) => {
  const { client, heard } = await overhear(t);
  const query = client.subscribe({ sql: "SELECT * FROM tasks ORDER BY id LIMIT ?", params: [1000] });
  await client.sync();
  const before = query.rows;
  heard.length = 0;
  query.rebind([1050]);
  assert.deepEqual([query.state.status, query.rows === before], ["loading", true]);
  await eventually(() => query.state.status === "live");
  assert.equal(heard.flatMap((message) => message.rows ?? message.ops ?? []).length, 50);
  assert.ok(query.rows.length === 1050 && before.every((row, at) => row === query.rows[at]));
});

test("amid writes and quick rebinds, live rows are always those of the present parameters", async (t) => {
  const { client, sqlite } = await overhear(t);
  const [roll, sql] = [dice(1), "SELECT * FROM tasks WHERE list = ? ORDER BY title, id LIMIT 20"];
  let [list, strays] = [0, 0];
  const query = client.subscribe(
    { sql, params: [list] },
    (rows) => (strays += rows.filter((row) => row.list !== list).length),
  );
  for (let step = 0; step < 300; step++) {
    sqlite.prepare("UPDATE tasks SET title = ? WHERE id = ?").run(`a${roll(99)}`, roll(2000));
    if (roll(2)) query.rebind([(list = roll(4))]);
    if (roll(2)) await new Promise((next) => setTimeout(next, roll(3)));
    if (roll(4)) continue;
    await client.sync();
    assert.deepEqual([query.state.status, query.rows, strays], ["live", sqlite.prepare(sql).all(list), 0]);
  }
});

test("parameters that do not fit are an error, not the old rows", async (t) => {
  const { client } = await overhear(t);
  const errors = [];
  const query = client.subscribe({ sql: "SELECT ? AS n", params: [1] }, undefined, (error) =>
    errors.push(error.code),
  );
  await client.sync();
  query.rebind([1, 2]);
  await eventually(() => query.state.status === "error");
  assert.deepEqual(errors, ["params"]);
});
