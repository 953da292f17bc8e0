import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { getLoadablePath } from "sqlite-vec";

import { open } from "../dist/node.js";
import { application, eventually, folder } from "./support.mjs";

const LIST = { sql: "SELECT id, title FROM tasks WHERE list = ? ORDER BY id", params: [1] };
const titles = (rows) => rows.map((row) => row.title).join("");
const childrenOf = (pid) =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);

function isRunning(pid) {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch {
    return false;
  }
}

const script = (path, body) => [
  "--input-type=module",
  "-e",
  `import { open } from "./dist/node.js"; const live = await open(${JSON.stringify(path)}, { args: ["--statement-timeout", "1m"] }); ${body}`,
];

test("the application's own writes show after sync, and by themselves", async (t) => {
  const { path, sqlite } = application(t);
  const live = await open(path);
  t.after(() => live.close());
  const list = live.subscribe(LIST);
  for (let id = 10; id < 60; id++) {
    sqlite.prepare("INSERT INTO tasks VALUES (?, 1, 'x')").run(id);
    await live.sync();
    assert.equal(list.rows.at(-1).id, id);
  }
  sqlite.exec("DELETE FROM tasks WHERE id > 1");
  await eventually(() => titles(list.rows) === "a");
  await live.execute({ sql: "UPDATE tasks SET title = 'z'" });
  assert.equal(sqlite.prepare("SELECT title FROM tasks").pluck().get(), "z");
});

test("a killed engine is started again, and listeners see only the net change", async (t) => {
  const { path, sqlite } = application(t);
  const others = childrenOf(process.pid);
  const live = await open(path);
  t.after(() => live.close());
  const [changed, unchanged] = [[], []];
  live.subscribe(LIST, (rows) => changed.push(rows));
  live.subscribe({ ...LIST, params: [2] }, (rows) => unchanged.push(rows));
  await live.sync();
  const [engine] = childrenOf(process.pid).filter((pid) => !others.includes(pid));
  process.kill(engine, "SIGKILL");
  sqlite.exec("UPDATE tasks SET title = 'y' WHERE id = 2; UPDATE tasks SET title = 'z' WHERE id = 2");
  await eventually(() => changed.length > 1);
  await live.sync();
  assert.deepEqual([changed.map(titles), unchanged.map(titles)], [["ab", "az"], ["c"]]);
  assert.equal(changed[1][0], changed[0][0]);
});

test("with nothing subscribed, the process ends by itself", (t) => {
  const { path } = application(t);
  const body = `console.log((await live.query({ sql: "SELECT 7 AS n" }))[0].n);
    const query = live.subscribe({ sql: "SELECT 8 AS n" }, (rows) => (console.log(rows[0].n), query.close()));`;
  const { status, stdout, stderr } = spawnSync("node", script(path, body), {
    encoding: "utf8",
    timeout: 30_000,
  });
  assert.deepEqual([status, stdout.replaceAll(/\D\[\d+m/g, ""), stderr], [0, "7\n8\n", ""]);
});

test("the engine does not outlive a parent that is killed, even in an endless query", async (t) => {
  const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
  const body = `live.subscribe({ sql: "SELECT 1" }, () => { live.query({ sql: "${endless}" }); setTimeout(console.log, 50); });`;
  const parent = spawn("node", script(application(t).path, body));
  t.after(() => parent.kill());
  await once(parent.stdout, "data");
  const [engine] = childrenOf(parent.pid);
  assert.ok(isRunning(engine));
  parent.kill("SIGKILL");
  await eventually(() => !isRunning(engine));
});

test("a missing file or command is an error that names it", async (t) => {
  const missing = join(folder(t), "absent");
  await assert.rejects(open(missing), { code: "not_found", message: /absent/ });
  const env = { ...process.env, LIVELITE_BINARY: missing };
  const { stderr } = spawnSync("node", script(application(t).path, ""), { encoding: "utf8", env });
  assert.match(stderr, /cannot run .*absent.*LIVELITE_BINARY/);
});

test("lists bind, and a value that cannot is named", async (t) => {
  const live = await open(application(t).path);
  t.after(() => live.close());
  const sql = "SELECT :at AS at, (SELECT group_concat(quote(value)) FROM json_each(:list)) AS list";
  const params = { at: new Date(0).toISOString(), list: [1, 2n ** 60n, "it's", null, 0.5] };
  assert.deepEqual(await live.query({ sql, params }), [
    { at: "1970-01-01T00:00:00.000Z", list: "1,1152921504606846976,'it''s',NULL,0.5" },
  ]);
  assert.deepEqual(await live.query({ sql: "SELECT ? AS cut", params: ["😀".slice(0, 1)] }), [
    { cut: "\uFFFD" },
  ]);
  await assert.rejects(live.query({ sql: "SELECT ?", params: ["x".repeat(17 << 20)] }), {
    code: "too_large",
  });
  for (const at of [undefined, NaN, {}, new Date(0), [new Date(0)], 2n ** 64n, [[1]], Symbol()])
    await assert.rejects(live.query({ sql, params: { ...params, at } }), {
      code: "params",
      message: /parameter at/,
    });
});

test("an extension is loaded into the engine", async (t) => {
  const { path } = application(t);
  const live = await open(path, { extensions: [getLoadablePath()] });
  t.after(() => live.close());
  const [{ distance }] = await live.query({ sql: "SELECT vec_distance_l2('[0, 0]', '[3, 4]') AS distance" });
  assert.equal(distance, 5);
  await assert.rejects(open(path, { extensions: ["missing.so"] }), /cannot load the extension/);
});

test("Ctrl-C leaves the engine to the application, which can still write", async (t) => {
  const body = `await live.execute({ sql: "CREATE TABLE notes (body)" });
    const notes = live.subscribe({ sql: "SELECT * FROM notes" }, () => console.log("ready"));
    process.on("SIGINT", () => setTimeout(async () => {
      notes.close();
      console.error((await live.execute({ sql: "INSERT INTO notes VALUES ('bye')" })).changes + " saved");
    }, 200));`;
  const parent = spawn("node", script(":memory:", body), { detached: true });
  t.after(() => parent.kill("SIGKILL"));
  await once(parent.stdout, "data");
  process.kill(-parent.pid, "SIGINT");
  assert.equal(String(await once(parent.stderr, "data")), "1 saved\n");
});

test("a database in memory is not silently replaced by an empty one", async (t) => {
  const others = childrenOf(process.pid);
  const live = await open(":memory:");
  t.after(() => live.close());
  const failure = new Promise((resolve) => live.subscribe({ sql: "SELECT 1" }, undefined, resolve));
  await live.sync();
  process.kill(
    childrenOf(process.pid).find((pid) => !others.includes(pid)),
    "SIGKILL",
  );
  assert.deepEqual([(await failure).code, live.state], ["internal", "closed"]);
});

test("watch calls a function again when its tables change, and never twice at once", async (t) => {
  const { path, sqlite } = application(
    t,
    `CREATE TABLE "User ""x""" (name); CREATE TABLE Post (id INTEGER PRIMARY KEY, body); CREATE TABLE other (a)`,
  );
  const live = await open(path);
  t.after(() => live.close());
  let [calls, finish] = [0, undefined];
  const watch = live.watch(['User "x"', "Post"], () =>
    calls++ === 4 ? new Promise((resolve) => (finish = resolve)) : 0,
  );
  const after = async (sql) => (sqlite.exec(sql), await live.sync(), calls);
  await live.sync();
  const counts = [
    calls,
    await after("INSERT INTO other VALUES (1)"),
    await after(`INSERT INTO "User ""x""" VALUES ('a')`),
  ];
  for (const sql of ["INSERT INTO Post VALUES (1, 0)", ...Array(4).fill("UPDATE Post SET body = body + 1")])
    counts.push(await after(sql));
  finish();
  counts.push(await after("SELECT 1"));
  watch.close();
  assert.deepEqual([...counts, await after("DELETE FROM Post")], [1, 1, 2, 3, 4, 5, 5, 5, 6, 6]);
  assert.equal(
    (await new Promise((resolve) => live.watch("Posts", assert.fail, resolve))).code,
    "unknown_table",
  );
});

test("a feed has the application's writes to a table that is not tracked", async (t) => {
  const [{ path, sqlite }, changes] = [application(t), []];
  const live = await open(path);
  t.after(() => live.close());
  live.changes({ tables: ["tasks"] }, (change) => changes.push(change));
  await live.sync();
  sqlite.exec("UPDATE tasks SET title = 'z' WHERE id = 1");
  await live.sync();
  assert.deepEqual(
    changes.map(({ op, after }) => [op, after.title]),
    [["update", "z"]],
  );
});

test("a table is rebuilt by migrate, and not by execute", async (t) => {
  const live = await open(":memory:");
  t.after(() => live.close());
  await live.migrate(`CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (a REFERENCES a ON DELETE CASCADE);
    INSERT INTO b VALUES (1); INSERT INTO a VALUES (1)`);
  const sql =
    "CREATE TABLE c (id INTEGER PRIMARY KEY, x); INSERT INTO c SELECT id, 7 FROM a; DROP TABLE a; ALTER TABLE c RENAME TO a";
  await assert.rejects(live.execute({ sql }), { code: "forbidden", message: /use migrate/ });
  await live.migrate(sql);
  assert.deepEqual(await live.query({ sql: "SELECT x FROM a JOIN b ON b.a = a.id" }), [{ x: 7 }]);
});

test("a request that is too large leaves a database in memory as it is", async (t) => {
  const live = await open(":memory:", { args: ["--max-request-bytes", "1000000"] });
  t.after(() => live.close());
  const early = live.query({ sql: "SELECT ?", params: ["é".repeat(600_000)] });
  await assert.rejects(early, { code: "too_large" });
  await live.execute({ sql: "CREATE TABLE t (n)" });
  await assert.rejects(live.execute({ sql: "SELECT ?", params: Array(250_000).fill(1) }), {
    code: "too_large",
  });
  assert.deepEqual([await live.query({ sql: "SELECT * FROM t" }), live.state], [[], "open"]);
});

test("many rows are one write, and large deltas give the right rows", async (t) => {
  const { path, sqlite } = application(t);
  const [live, add, sql] = [
    await open(path),
    { sql: "INSERT INTO tasks VALUES (?, 5, ?)" },
    "SELECT * FROM tasks ORDER BY title, id",
  ];
  t.after(() => live.close());
  await assert.rejects(
    live.executeMany(add, [
      [7, "a"],
      [8, new Date()],
    ]),
    { code: "params", index: 1, message: /toISOString/ },
  );
  await assert.rejects(
    live.executeMany(add, [
      [7, "a"],
      [1, "b"],
    ]),
    { constraint: "unique", index: 1 },
  );
  const rows = Array.from({ length: 5000 }, (_, n) => [
    n + 10,
    String((n * 7919) % 5000)
      .padStart(4, "0")
      .repeat(9),
  ]);
  const all = live.subscribe({ sql });
  assert.equal((await live.executeMany(add, rows, { sync: true })).changes, 5000);
  for (const write of [
    "DELETE FROM tasks WHERE title < '0700'",
    "UPDATE tasks SET title = id % 97 WHERE id % 13 = 0",
    "INSERT INTO tasks (list, title) SELECT 5, '3' FROM tasks LIMIT 1500",
    "DELETE FROM tasks WHERE id % 3 = 0",
  ]) {
    const [before, copy] = [all.state, sqlite.prepare(sql).all()];
    await live.execute({ sql: write }, { sync: true });
    assert.deepEqual([all.rows, before.rows], [sqlite.prepare(sql).all(), copy]);
  }
});
