import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { connect } from "../dist/index.js";
import { database, eventually, folder, freePort, proxy, serve, write } from "./support.mjs";

const LIST = { sql: "SELECT id, title FROM tasks WHERE list = ? ORDER BY title", params: [1] };
const titles = (rows) => rows.map((row) => row.title).join("");

function client(t, ...args) {
  const live = connect(...args);
  t.after(() => live.close());
  return live;
}

test("rows keep their identity, groups come at once, and a listener that throws harms no other", async (t) => {
  t.mock.method(console, "error", () => {});
  const { url } = await serve(t, database(t));
  const live = client(t, url);
  const counts = [];
  live.subscribe(LIST, () => assert.fail("on purpose"));
  const list = live.subscribe(LIST, (rows) => counts.push([rows.length, total.rows[0]?.n]));
  const total = live.subscribe({ sql: "SELECT count(*) AS n FROM tasks WHERE list = 1" });
  await live.sync();
  const [a, b] = list.rows;
  await live.execute(
    { sql: "UPDATE tasks SET title = 'z' WHERE id = 1; INSERT INTO tasks VALUES (4, 1, 'm')" },
    { sync: true },
  );
  assert.deepEqual(
    [titles(list.rows), list.rows[0] === b, a.title, counts.at(-1)],
    ["bmz", true, "a", [3, 3]],
  );
  assert.match(await (await fetch(`${url}/metrics`)).text(), /livelite_subscriptions 2\n/);
  list.rebind([2]);
  await live.sync();
  assert.equal(titles(list.rows), "c");
});

test("values and errors arrive as documented", async (t) => {
  const live = client(t, (await serve(t, database(t))).url);
  const params = [2n ** 60n, Uint8Array.of(0, 255), -Infinity, null, "é".repeat(70_000)];
  const [row] = await live.query({ sql: "SELECT ? a, ? b, ? c, ? d, ? e", params });
  assert.deepEqual(Object.values(row), params);
  await assert.rejects(live.query({ sql: "SELECT 1 a, 2 a" }), /two columns/);
  const error = await new Promise((resolve) =>
    live.subscribe({ sql: "SELECT * FROM tsks" }, assert.fail, resolve),
  );
  assert.equal(error.code, "unknown_table");
});

test("it comes back from a kill with the net change, a fresh token, and no repeated write", async (t) => {
  const db = database(t);
  const server = await serve(t, db, { env: { LIVELITE_TOKEN: "first" } });
  await assert.rejects(client(t, server.url).ready, { code: "unauthorized" });
  let token = "first";
  const live = client(t, server.url, { token: async () => token });
  const [seen, errors] = [[], []];
  const list = live.subscribe(LIST, (rows) => seen.push(titles(rows)));
  live.subscribe({ ...LIST, params: [2] }, (rows) => seen.push(titles(rows)));
  live.changes({}, assert.fail, (error) => errors.push(error.code));
  await live.sync();
  const [a] = list.rows;
  const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
  const doomed = assert.rejects(live.execute({ sql: endless }), { code: "outcome_unknown" });
  await server.kill();
  await doomed;
  assert.deepEqual([live.state, list.state.status], ["reconnecting", "reconnecting"]);
  write(db, "DELETE FROM tasks WHERE id = 2");
  await serve(t, db, { at: server.url, env: { LIVELITE_TOKEN: (token = "second") } });
  await live.sync();
  assert.deepEqual([seen, list.rows[0] === a, errors], [["ab", "c", "a"], true, ["history_lost"]]);
  live.close();
  live.close();
  await assert.rejects(live.sync(), { code: "closed" });
});

test("it moves to another address, writes to its own, and is a store", async (t) => {
  const db = database(t);
  const [one, two, primary] = [
    await serve(t, db, { flags: [] }),
    await serve(t, db, { flags: [] }),
    await serve(t, db),
  ];
  const live = client(t, [one.url, two.url], { writeUrl: primary.url });
  const states = [];
  const stop = live.store(LIST).subscribe((state) => states.push(`${state.status} ${titles(state.rows)}`));
  await live.sync();
  await one.kill();
  await live.execute({ sql: "DELETE FROM tasks WHERE id = 1" });
  await eventually(() => states.at(-1) === "live b");
  assert.deepEqual(states.slice(0, 3), ["loading ", "live ab", "reconnecting ab"]);
  stop();
  await assert.rejects(client(t, one.url).ready, { code: "closed" });
});

test("the packed package installs and runs elsewhere", async (t) => {
  const [cwd, { url }] = [folder(t), await serve(t, database(t))];
  execFileSync("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", cwd]);
  writeFileSync(join(cwd, "package.json"), "{}");
  execFileSync("npm", ["install", "--silent", "--offline", "./livelite-0.2.0.tgz"], { cwd });
  const program = `import { connect } from "livelite"; const live = connect("${url}");
    live.subscribe({ sql: "SELECT 7 AS n" }, (rows) => { console.log(rows[0].n); live.close(); });`;
  assert.equal(
    execFileSync("node", ["--input-type=module", "-e", program], { cwd, encoding: "utf8" }),
    "7\n",
  );
});

test("nested JSON comes as splices, and its objects stay the same where they have not changed", async (t) => {
  const more =
    "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 200) INSERT INTO tasks SELECT i, 1, 'é😀 ' || i FROM n";
  const live = client(t, (await serve(t, database(t))).url);
  await live.execute({ sql: more });
  const nested = {
    sql: "SELECT json_group_array(json_object('id', id, 'title', title, 'tags', json_array(json_object('of', list))) ORDER BY id) FROM tasks",
    decode: (rows) => rows.map(([tasks]) => ({ tasks: JSON.parse(tasks) })),
  };
  const board = live.subscribe(nested);
  await live.sync();
  const before = board.rows[0].tasks;
  const parse = t.mock.method(JSON, "parse");
  const sql = "DELETE FROM tasks WHERE id = 2; UPDATE tasks SET title = 'è' WHERE id IN (50, 190)";
  await live.execute({ sql }, { sync: true });
  const delta = parse.mock.calls
    .map((call) => String(call.arguments[0]))
    .find((text) => text.includes('"delta"'));
  assert.ok(delta.length < 400, delta);

  const after = board.rows[0].tasks;
  assert.deepEqual(board.rows, await live.query(nested));
  assert.deepEqual(
    after.filter((task) => !before.includes(task)).map((task) => task.id),
    [50, 190],
  );
  assert.equal(after[48].tags, before[49].tags);
});

test("several writes are one, and an error says which has broken what", async (t) => {
  const live = client(t, (await serve(t, database(t))).url);
  const add = (id) => ({ sql: "INSERT INTO tasks VALUES (?, 3, 'x') RETURNING id", params: [id] });
  await assert.rejects(live.execute({ writes: [add(8), add(1)] }), {
    code: "sql",
    constraint: "unique",
    index: 1,
  });
  const { version, results } = await live.execute({ writes: [add(8), add(9)] });
  assert.deepEqual(results[1], { version, changes: 1, lastInsertRowid: 9, rows: [{ id: 9 }] });
});

test("a large snapshot comes compressed, in its place among the other messages", async (t) => {
  let bytes = 0;
  const between = await proxy(
    t,
    (await serve(t, database(t))).url,
    (passing) => ((bytes += passing.length), passing),
  );
  const live = client(t, between.url);
  const sql =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000) SELECT i, 'some text' AS __proto__ FROM n";
  const all = live.subscribe({ sql });
  await live.sync();
  assert.deepEqual([Object.values(all.rows.at(-1)), bytes < 100_000], [[20000, "some text"], true]);
});

test("a client whose first connection fails says so, and goes on trying", async (t) => {
  const at = `127.0.0.1:${await freePort()}`;
  const live = client(t, `http://${at}`);
  await assert.rejects(live.ready, { code: "closed" });
  await serve(t, database(t), { at });
  assert.deepEqual(await live.query({ sql: "SELECT 7 AS n" }), [{ n: 7 }]);
});
