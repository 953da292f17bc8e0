// The engine in Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import Sqlite from "better-sqlite3";

import { site } from "./pages.mjs";
import { eventually } from "./support.mjs";

const HELPERS = `import { open } from "./dist/browser.js";
  export { deleteDatabase } from "./dist/browser.js";
  export async function begin(name = "app.db") {
    window.live = await open(name);
    await live.execute({ sql: "CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, n)" });
    window.seen = [];
    window.log = live.subscribe({ sql: "SELECT id, n FROM log ORDER BY id" }, (rows) => seen.push(rows.map((row) => row.n).join()), () => {});
    await live.sync();
  }
  export const add = (n) => live.execute({ sql: "INSERT INTO log (n) VALUES (?)", params: [n] }).then(() => "done", (error) => error.code);
  export const until = async (rows) => { while (seen.at(-1) !== rows) await new Promise((resolve) => setTimeout(resolve, 5)); };`;

async function tabs(t, count, name) {
  const [all, pages] = [await site(t, HELPERS), []];
  while (pages.length < count) {
    pages.push(await all.load());
    await pages.at(-1).evaluate((name) => globalThis.begin(name), name);
  }
  return { ...all, pages };
}

test("acknowledged writes survive a closed tab, a reload in the middle of a write, and a restart", async (t) => {
  const { pages, load, restart } = await tabs(t, 1);
  assert.deepEqual(await pages[0].evaluate("live.query({ sql: 'SELECT * FROM pragma_journal_mode' })"), [
    { journal_mode: "wal" },
  ]);
  await pages[0].evaluate("add(1)");
  await pages[0].close();
  const page = await load();
  await page.evaluate("begin().then(() => add(2))");
  const endless =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) INSERT INTO log (n) SELECT zeroblob(1000) FROM n WHERE i < 9000 OR i = 0";
  await page.evaluate(
    `live.execute({ sql: "${endless}" }).catch(() => {}), new Promise((resolve) => setTimeout(resolve, 500))`,
  );
  await load(page);
  await page.evaluate("begin().then(() => add(3))");
  await restart();
  assert.deepEqual(await (await load()).evaluate("begin().then(() => seen)"), ["1,2,3"]);
});

test("tabs share one database, and a takeover under writes loses and repeats none", async (t) => {
  const { pages } = await tabs(t, 3);
  const [owner, writer, reader] = pages;
  await Promise.all([owner.evaluate("add('a')"), ...pages.map((page) => page.evaluate("until('a')"))]);
  await reader.evaluate("window.first = log.rows[0]");
  const writing = writer.evaluate(`(async () => {
    const outcomes = [];
    for (let left = 20; left > 0; left -= Boolean(window.isOver)) outcomes.push(await add(outcomes.length));
    return outcomes;
  })()`);
  await reader.waitForFunction("log.rows.length > 30");
  await owner.close();
  await eventually(() => writer.workers().length > 0);
  await writer.evaluate("window.isOver = true");
  const outcomes = await writing;
  const [, ...stored] = await reader.evaluate("live.sync().then(() => log.rows.map((row) => row.n))");
  assert.deepEqual([stored, [...new Set(outcomes)]], [[...outcomes.keys()], ["done"]]);
  assert.equal(
    await reader.evaluate(
      "log.rows[0] === first && seen.every((rows, at) => at === 0 || rows.length > seen[at - 1].length)",
    ),
    true,
  );
});

test("an owner that is frozen, crashes or panics holds nobody up", async (t) => {
  const { pages } = await tabs(t, 3);
  const [first, second, third] = pages;
  // A browser tells a page just before it freezes the page.
  await first.evaluate("document.dispatchEvent(new Event('freeze'))");
  await third.waitForFunction("live.state === 'open'");
  await eventually(() => second.workers().length > 0);
  await second.evaluate("live.sync().then(() => add(1))");
  await first.evaluate("document.dispatchEvent(new Event('resume')), until('1')");

  const [worker] = second.workers();
  await worker.evaluate("setTimeout(() => { throw new WebAssembly.RuntimeError('unreachable'); })");
  await eventually(() => second.workers().some((other) => other !== worker));
  await second.evaluate("live.sync().then(() => add(2))");
  await third.evaluate("until('1,2')");

  (await second.context().newCDPSession(second)).send("Page.crash").catch(() => {});
  await eventually(() => third.workers().length > 0);
  await third.evaluate("live.sync().then(() => add(3))");
  assert.deepEqual(await first.evaluate("until('1,2,3').then(() => seen)"), ["", "1", "1,2", "1,2,3"]);
});

test("an owner that hangs without a word ends in a clear error, and never in an empty database", async (t) => {
  const { pages } = await tabs(t, 2);
  const [owner, other] = pages;
  await owner.evaluate(
    "BroadcastChannel.prototype.postMessage = () => {}; Worker.prototype.terminate = () => {}",
  );
  await owner
    .workers()[0]
    .evaluate("BroadcastChannel.prototype.postMessage = () => {}; self.onmessage = null");
  await owner.evaluate("navigator.locks.request = () => new Promise(() => {})");
  const failure = await other.evaluate(
    "live.query({ sql: 'SELECT * FROM log' }).catch((error) => [error.code, error.message])",
  );
  assert.deepEqual(failure, ["busy", "another tab keeps app.db open and does not answer: close that tab"]);
});

test("a file goes out and comes in as bytes", async (t) => {
  for (const name of ["app.db", ":memory:"]) {
    const { root, pages } = await tabs(t, name === "app.db" ? 2 : 1, name);
    const [page, file] = [pages.at(-1), join(root, "exported.db")];
    writeFileSync(
      file,
      Uint8Array.from(await page.evaluate("add(1), live.export().then((bytes) => [...bytes])")),
    );
    const shell = (sql) => execFileSync("sqlite3", [file, sql], { encoding: "utf8" });
    assert.equal(shell("PRAGMA integrity_check; SELECT n FROM log"), "ok\n1\n");

    shell("INSERT INTO log (n) VALUES (2); PRAGMA page_size = 1024; VACUUM; PRAGMA journal_mode = WAL");
    const bring = (bytes) =>
      page.evaluate(
        (bytes) => globalThis.live.import(Uint8Array.from(bytes)).catch((error) => error.code),
        [...bytes],
      );
    const bytes = readFileSync(file);
    for (const wrong of [[], Buffer.from("not a database"), bytes.subarray(0, -1024)])
      assert.equal(await bring(wrong), "bad_request");
    await bring(bytes);
    assert.deepEqual(await page.evaluate("add(3).then(() => until('1,2,3')).then(() => seen)"), [
      "",
      "1",
      "1,2",
      "1,2,3",
    ]);
  }
});

const bring = (page, bytes, wal) =>
  page.evaluate(
    ([bytes, wal]) =>
      globalThis.live
        .import(Uint8Array.from(bytes), { wal: wal && Uint8Array.from(wal) })
        .catch((error) => error.message),
    [[...bytes], wal && [...wal]],
  );

test("an import takes any sound file and its WAL, and otherwise changes nothing", async (t) => {
  for (const name of ["app.db", ":memory:"]) {
    const {
      root,
      pages: [page],
    } = await tabs(t, 1, name);
    const make = (file, sql) => (
      execFileSync("sqlite3", [join(root, file), sql]),
      readFileSync(join(root, file))
    );
    const LOG = "CREATE TABLE log (id INTEGER PRIMARY KEY, n)";
    await page.evaluate("add(1)");
    assert.match(await bring(page, make("wide.db", `PRAGMA encoding = 'UTF-16'; ${LOG}`)), /UTF-16/);
    await page.evaluate("add(2).then(() => until('1,2'))");

    // The shell has both of these, and livelite has neither.
    const own = make(
      "own.db",
      `${LOG}; INSERT INTO log VALUES (1, 3); CREATE TABLE names (name UNIQUE COLLATE uint, hash AS (sha3(name)) NOT NULL, CHECK (decimal(1))); INSERT INTO names VALUES ('a')`,
    );
    assert.deepEqual(await bring(page, own), { mayLackCommits: false });
    assert.deepEqual(
      await page.evaluate("until('3').then(() => live.export()).then((bytes) => live.import(bytes))"),
      { mayLackCommits: false },
    );
    assert.match(await bring(page, own.subarray(0, -4096)), /damaged or cut short/);

    const [path, app] = [join(root, "busy.db"), new Sqlite(join(root, "busy.db"))];
    app.exec(
      `${LOG}; INSERT INTO log VALUES (1, 4); PRAGMA journal_mode = WAL; INSERT INTO log VALUES (2, 5); CREATE TABLE more (n); INSERT INTO log VALUES (3, 6)`,
    );
    const [file, wal] = [readFileSync(path), readFileSync(`${path}-wal`)];
    app.close();
    assert.deepEqual(await bring(page, file), { mayLackCommits: true });
    assert.match(await bring(page, file, file), /-wal file is not/);
    await bring(page, file, wal.subarray(0, -1));
    assert.deepEqual(await bring(page, file, wal), { mayLackCommits: false });
    assert.deepEqual((await page.evaluate("seen")).slice(-3), ["4", "4,5", "4,5,6"]);
  }
});

test("what is deleted is gone: rows from an export, and a database from all tabs", async (t) => {
  const { root, pages } = await tabs(t, 2);
  const [owner, other] = pages;
  const old = new Sqlite(join(root, "old.db"));
  old.exec(
    "CREATE TABLE log (id INTEGER PRIMARY KEY, n); CREATE TABLE plain (n); INSERT INTO plain (rowid, n) VALUES (3, 'secret'), (7, 'kept'); DELETE FROM plain WHERE rowid = 3",
  );
  await bring(other, old.serialize());
  old.close();
  await other.evaluate(`add('secret').then(() => live.execute({ sql: "DELETE FROM log RETURNING n" }))`);
  const bytes = Buffer.from(await other.evaluate("live.export().then((bytes) => [...bytes])"));
  assert.deepEqual(
    [bytes.includes("secret"), new Sqlite(bytes).prepare("SELECT rowid FROM plain").pluck().all()],
    [false, [7]],
  );

  await other.evaluate("add(1).then(() => deleteDatabase('app.db')).then(() => deleteDatabase('none.db'))");
  for (const page of pages) assert.equal(await page.evaluate("add(2)"), "not_found");
  assert.deepEqual(await owner.evaluate("begin().then(() => seen)"), [""]);
});

test("the engine asks to keep its files, and acknowledges no write once they are cleared", async (t) => {
  const { url, load } = await site(t, HELPERS);
  const [owner, other] = [await load(), await load()];
  await owner.evaluate("navigator.storage.persist = async () => (window.hasAsked = true); begin()");
  await other.evaluate("begin()");
  const session = await owner.context().newCDPSession(owner);
  await session.send("Storage.clearDataForOrigin", { origin: url.slice(0, -1), storageTypes: "all" });
  await owner.waitForTimeout(150);
  assert.notEqual(await other.evaluate("add(1)"), "done");
  await owner.waitForFunction("hasAsked && live.status.reason?.code === 'not_found'");
});

test("a takeover that cannot fetch the engine tries again", async (t) => {
  for (const file of ["livelite-worker.js", "livelite.wasm"]) {
    const { root, pages } = await tabs(t, 2);
    const [owner, other] = pages;
    let fetches = 0;
    other.context().on("request", (request) => (fetches += request.url().endsWith(file)));
    renameSync(join(root, file), join(root, "away"));
    await owner.close();
    const written = other.evaluate("add(1)");
    await eventually(() => fetches > 1);
    renameSync(join(root, "away"), join(root, file));
    assert.equal(await written, "done");
  }
});

test("a long migration is waited for, however long the engine is silent", async (t) => {
  const page = await (await site(t, HELPERS)).load();
  // For the page, each minute passes in 60 ms.
  await page.evaluate(
    "{ const real = setTimeout; window.setTimeout = (call, delay) => real(call, delay / 1000); } begin()",
  );
  const slow =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000000) INSERT INTO log (n) SELECT count(*) FROM n";
  const states = await page.evaluate(
    `{ const states = []; live.onState((state) => states.push(state)); live.migrate("${slow}").then(() => [states, seen]); }`,
  );
  assert.deepEqual(states, [[], ["", "2000000"]]);
});

test("a file system that is full or missing is an error that says so", async (t) => {
  const { root, url, pages, load } = await tabs(t, 1);
  const [page] = pages;
  await (
    await page.context().newCDPSession(page)
  ).send("Storage.overrideQuotaForOrigin", { origin: url.slice(0, -1), quotaSize: 3e6 });
  const large =
    "live.execute({ sql: 'INSERT INTO log (n) VALUES (zeroblob(40e6))' }).catch((error) => error.message)";
  assert.match(await page.evaluate(`add(1).then(() => ${large})`), /full/);
  assert.deepEqual(await page.evaluate("add(2).then(() => live.sync()).then(() => seen)"), ["", "1", "1,2"]);

  const [worker, failure] = [
    join(root, "livelite-worker.js"),
    "open('other.db').catch((error) => error.message)",
  ];
  const script = readFileSync(worker, "utf8");
  writeFileSync(worker, `delete StorageManager.prototype.getDirectory; ${script}`);
  assert.match(await (await load()).evaluate(failure), /no origin private file system/);
  writeFileSync(
    worker,
    `StorageManager.prototype.getDirectory = () => Promise.reject(new DOMException("denied", "SecurityError")); ${script}`,
  );
  assert.match(await (await load()).evaluate(failure), /cannot open other.db on OPFS.*denied/);
  rmSync(join(root, "livelite.wasm"));
  assert.match(await (await load()).evaluate(failure), /cannot load the engine/);
});

test("a slow query follows the write's answer, and the clock ticks", async (t) => {
  const [page] = (await tabs(t, 1, ":memory:")).pages;
  const slow =
    "WITH RECURSIVE n(i) AS (SELECT count(*) FROM log UNION ALL SELECT i + 1 FROM n LIMIT 500000) SELECT max(i) AS n FROM n";
  const order = await page.evaluate(`(async () => {
    const order = [];
    live.subscribe({ sql: "${slow}" }, ([{ n }]) => order.push(n));
    await live.sync();
    order.push(await add(1));
    await live.sync();
    return order;
  })()`);
  assert.deepEqual(order, [499999, "done", 500000]);
  await page.evaluate(
    `window.times = []; live.subscribe({ sql: "SELECT unixepoch() AS now" }, ([{ now }]) => times.push(now)); 0`,
  );
  await page.waitForFunction("times.length > 2 && Math.abs(times.at(-1) - Date.now() / 1000) < 5");
});

test("Drizzle migrates, writes and subscribes through it", async (t) => {
  const contents = `
    import { eq } from "drizzle-orm";
    import { drizzle } from "drizzle-orm/sqlite-proxy";
    import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
    import { open } from "./dist/browser.js";
    import { driverOf, fromDrizzle, migrate } from "./dist/drizzle.js";
    const lists = sqliteTable("lists", { id: integer().primaryKey(), name: text() });
    const tasks = sqliteTable("tasks", { id: integer().primaryKey(), list: integer(), done: integer({ mode: "boolean" }) });
    const migrations = {
      "../drizzle/0000_first.sql": \`CREATE TABLE lists (id INTEGER PRIMARY KEY);--> statement-breakpoint
        CREATE TABLE tasks (id INTEGER PRIMARY KEY, list REFERENCES lists ON DELETE CASCADE, done); INSERT INTO lists VALUES (1); INSERT INTO tasks VALUES (1, 1, 0)\`,
      "../drizzle/0001_rebuild.sql": \`PRAGMA foreign_keys=OFF; CREATE TABLE __new (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO __new (id) SELECT id FROM lists;
        DROP TABLE lists; ALTER TABLE __new RENAME TO lists; PRAGMA foreign_keys=ON; -- done\`,
      "../drizzle/0002_wrong.sql": "DELETE FROM lists",
    };
    const upTo = (live, count) => migrate(live, { migrations, journal: { entries: ["0000_first", "0001_rebuild", "0002_wrong"].slice(0, count).map((tag, when) => ({ tag, when })) } });
    export async function run() {
      const [live, twin] = await Promise.all([open("app.db"), open("app.db")]);
      await upTo(live, 1);
      const all = live.subscribe(fromDrizzle(drizzle(() => {}).select().from(tasks)));
      await Promise.all([upTo(live, 2), upTo(twin, 2)]);
      const [db, said] = [drizzle(...driverOf(twin)), [await upTo(live, 3).catch(String)]];
      said.push(await db.update(tasks).set({ done: true }).returning({ done: tasks.done }).get());
      await db.batch([db.insert(lists).values({ id: 2, name: "b" }), db.insert(tasks).values({ id: 2, list: 2, done: false })]);
      await db.delete(lists).where(eq(lists.id, 2));
      said.push(await db.select().from(lists), await db.select().from(lists).where(eq(lists.id, 9)).get());
      said.push(await db.transaction(async () => {}).catch((error) => (error.cause ?? error).code));
      await live.sync();
      return [...said, all.rows];
    }`;
  assert.deepEqual(await (await (await site(t, contents)).load()).evaluate("run()"), [
    "LiveliteError: the migration breaks a foreign key of tasks: some of its rows refer to no row of lists",
    { done: true },
    [{ id: 1, name: null }],
    undefined,
    "forbidden",
    [{ id: 1, list: 1, done: true }],
  ]);
});
