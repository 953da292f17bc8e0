import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { SignJWT } from "jose";

import { application, browse, bundle, dice, eventually, proxy, serve } from "./support.mjs";

const script = await bundle(`
  import { connect } from "./dist/index.js";
  import { indexedDbStorage } from "./dist/storage.js";
  window.start = (url, name, options) => {
    window.storage = indexedDbStorage(name, options);
    window.lost = [];
    const onStoredWriteError = window.isDeaf ? undefined : (error) => lost.push(error.constraint ?? error.code);
    window.live = connect(url, { storage, token: window.token, onStoredWriteError });
    window.listed = (writes) => writes.map(({ write }) => write.params[1] ?? write.params.title).join("");
    window.list = live.subscribe({ sql: "SELECT id, title FROM tasks ORDER BY id" }, (rows) => {
      window.titles = rows.map((row) => row.title).join("");
    }, () => {});
    window.add = (title, id = null) => live.execute({ sql: "INSERT INTO tasks VALUES (?, 1, ?)", params: [id, title] }).catch((error) => error.code);
  };`);

/** Pages of one origin, whose server is behind a proxy that can go down. */
async function begin(t, flags = [], config = "") {
  const { path, sqlite } = application(t);
  writeFileSync(`${path}.toml`, config);
  const { url } = await serve(t, path, {
    flags: ["--allow-writes", "--allow-origin", "*", "--config", `${path}.toml`, ...flags],
  });
  const between = await proxy(t, url);
  const context = await (await browse(t)).context().browser().newContext();
  const load = async (page, { name = "ann", options = {}, before = "" } = {}) => {
    page ??= (await context.newPage()).on("pageerror", assert.fail);
    await page.goto(`${url}/healthz`);
    await page.evaluate(
      `${before}; ${script}; start("${between.url}", "${name}", ${JSON.stringify(options)})`,
    );
    return page;
  };
  const network = (pass) => ((between.pass = pass), between.cut());
  const stored = () => sqlite.prepare("SELECT group_concat(title, '') FROM tasks").pluck().get();
  return { url, context, between, sqlite, load, network, stored };
}

const [down, up] = [() => undefined, (bytes) => bytes];
const until = (page, condition) => page.waitForFunction(condition, undefined, { polling: 10 });
const inStore = (
  store,
  name = "ann",
) => `new Promise((resolve) => indexedDB.open("livelite:${name}").onsuccess = ({ target: { result } }) => {
  result.transaction("${store}").objectStore("${store}").getAll().onsuccess = (event) => resolve(event.target.result, result.close());
})`;
const storedWrites = (page, count) =>
  eventually(async () => (await page.evaluate(inStore("writes"))).length === count);

test("rows and writes survive reloads while offline, and all is sent once and in order", async (t) => {
  const { context, between, load, network, stored } = await begin(t);
  const page = await load();
  await until(page, "window.titles === 'abc'");
  // The first write happens, and its answer is lost.
  between.pass = (bytes, isUp) => isUp && bytes;
  await page.evaluate("void add('1')");
  await eventually(() => stored() === "abc1");
  network(down);
  await page.evaluate("void add('2'), void add('taken', 1)");
  await storedWrites(page, 3);

  await load(page);
  await page.evaluate("void add('3')");
  await until(page, "window.titles === 'abc' && live.pending === 4 && live.state === 'reconnecting'");
  assert.equal(await page.evaluate("live.ready.catch((error) => error.code)"), "closed");
  await storedWrites(page, 4);
  await load(page);
  await until(page, "live.pending === 4");
  await page.evaluate("void add('4')");
  network(up);
  await until(page, "titles === 'abc1234' && live.pending === 0 && lost.length > 0");
  assert.deepEqual([stored(), await page.evaluate("lost")], ["abc1234", ["unique"]]);
  await storedWrites(page, 0);

  await eventually(async () => (await page.evaluate(inStore("rows"))).join().includes('"4"'));
  let heard = "";
  network((bytes, isUp) => ((heard += isUp ? "" : bytes), bytes));
  await page.close();
  heard = "";
  await until(await load(await context.newPage()), "list.state.status === 'live' && titles === 'abc1234'");
  assert.deepEqual([heard.includes('"current"'), heard.includes('"snapshot"')], [true, false]);
});

test("the client connects as soon as the browser is back online", async (t) => {
  const { load, network } = await begin(t);
  network(down);
  // No timer of the client's ever fires.
  const page = await load(undefined, { before: "window.setTimeout = () => 0" });
  await eventually(() =>
    page.evaluate("list.state.status === 'reconnecting' && list.state.error.code === 'closed'"),
  );
  network(up);
  await page.context().setOffline(true);
  await page.context().setOffline(false);
  await eventually(() => page.evaluate("window.titles === 'abc'"));
});

for (const memory of ["1h", "off"]) {
  test(`all tabs list the pending writes, and keep one order (remembering: ${memory})`, async (t) => {
    const { load, network, stored } = await begin(t, ["--remember-writes", memory]);
    network(down);
    const [second, third, stranger] = [await load(), await load(), await load(undefined, { name: "bo" })];
    const first = await load();
    for (const [at, page] of [first, third, first].entries()) {
      await page.evaluate(`window.written = add('${at}'), 0`);
      await storedWrites(page, at + 1);
    }
    await first.close();
    await second.evaluate("void add('3')");
    for (const page of [second, third])
      await until(page, "listed(live.pendingWrites()) === '0123' && live.status.pending === 4");
    assert.equal(await stranger.evaluate("live.pending"), 0);
    network(up);
    for (const page of [second, third])
      await until(page, "window.titles === 'abc0123' && live.pending === 0");
    assert.deepEqual([stored(), (await third.evaluate("written")).lastInsertRowid], ["abc0123", 5]);
    await storedWrites(second, 0);
  });
}

test("tabs that write through cuts each have their writes run once, and in their order", async (t) => {
  const [{ load, between, stored }, roll] = [await begin(t), dice(3)];
  const pages = [await load(), await load(), await load()];
  between.pass = (bytes) => roll(12) > 0 && bytes;
  const writing = pages.map((page, at) =>
    page.evaluate(`(async () => {
      const all = [];
      for (let n = 0; n < 25; n++) all.push(add("${at}-" + n + " ")), await new Promise((next) => setTimeout(next, n % 4 * 15));
      return (await Promise.all(all)).map((done) => done.changes ?? done);
    })()`),
  );
  assert.deepEqual((await Promise.all(writing)).flat(), Array(75).fill(1));
  for (const at of pages.keys())
    assert.deepEqual(
      stored().match(new RegExp(`${at}-\\d+`, "g")),
      Array.from({ length: 25 }, (_, n) => `${at}-${n}`),
    );
  await storedWrites(pages[0], 0);
});

test("a busy page and a slow IndexedDB lose nothing", async (t) => {
  const { load, network, stored } = await begin(t);
  const page = await load();
  await eventually(async () => (await page.evaluate(inStore("rows"))).length > 0);
  network(down);
  const slow = `const { open } = IDBFactory.prototype;
    indexedDB.open = (...args) => {
      const request = open.apply(indexedDB, args);
      return Object.defineProperty(request, "onsuccess", { set: (call) => request.addEventListener("success", (event) => setTimeout(call, 2000, event)) });
    }`;
  const busy = "queueMicrotask(() => { for (const end = Date.now() + 1700; Date.now() < end; ); })";
  for (const [at, before] of [slow, busy].entries()) {
    await load(page, { before });
    await page.evaluate(`void add('${at}')`);
    await until(page, `window.titles === 'abc' && live.pendingWrites()[${at}]?.isStored`);
  }
  await load(page);
  network(up);
  await eventually(() => stored() === "abc01");
});

test("past the quota, rows give way, and a write that still does not fit says so", async (t) => {
  const { url, context, load, network, stored } = await begin(t);
  const page = await context.newPage();
  await (
    await context.newCDPSession(page)
  ).send("Storage.overrideQuotaForOrigin", { origin: url, quotaSize: 6e6 });
  await load(page);
  await page.evaluate(`live.subscribe({ sql: "SELECT randomblob(1500000)" }), live.sync()`);
  await eventually(async () => (await page.evaluate(inStore("sizes"))).length === 2);
  network(down);
  await until(page, "live.state === 'reconnecting'");
  // Chromium frees the room of deleted rows only later, so the full disk is simulated for this write.
  await page.evaluate(`{
    const { put, clear } = IDBObjectStore.prototype;
    let isFull = true;
    IDBObjectStore.prototype.clear = function () { isFull = false; return clear.call(this); };
    IDBObjectStore.prototype.put = function (...args) { if (isFull) throw new DOMException("full", "QuotaExceededError"); return put.apply(this, args); };
  }`);
  await page.evaluate("void add('1')");
  await storedWrites(page, 1);
  assert.deepEqual(await page.evaluate(inStore("rows")), []);

  await load(page);
  await until(page, "live.state === 'reconnecting'");
  const noise = "Array.from({ length: 700000 }, () => Math.random().toString(36).slice(2)).join('')";
  assert.equal(
    await page.evaluate(`void add('2'), window.large = add(${noise}), void add('3'), large`),
    "not_stored",
  );
  await storedWrites(page, 3);
  await load(page);
  network(up);
  await eventually(() => stored() === "abc123");
});

const NAMED = '[writes.add]\nsql = "INSERT INTO tasks (title) VALUES (:title || :jwt_sub)"';
const SECRET = "s".repeat(32);
const tokenOf = (sub) =>
  new SignJWT({ sub }).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h").sign(Buffer.from(SECRET));
const addNamed = (title) =>
  `void live.execute({ name: "add", params: { title: "${title}" } }).catch(() => {})`;

test("a write waits for its own user", async (t) => {
  const { load, network, stored } = await begin(
    t,
    [],
    `[jwt]\nalgorithm = "HS256"\nsecret = "${SECRET}"\n${NAMED}`,
  );
  const [ada, bo] = [await tokenOf("Ada"), await tokenOf("Bo")];
  const page = await load(undefined, { before: `window.signedIn = "${ada}"; window.token = () => signedIn` });
  await page.evaluate("live.sync()");
  network(down);
  await until(page, "live.state === 'reconnecting'");
  await page.evaluate(`${addNamed(1)}, signedIn = "${bo}"`);
  network(up);
  await until(page, "live.state === 'open' && live.pending === 0");
  await page.evaluate(`${addNamed(2)}, live.sync()`);
  assert.equal(stored(), "abc2Bo");
  await load(page, { before: `window.token = "${ada}"` });
  await eventually(() => stored() === "abc2Bo1Ada");
});

test("a write that the server's config does not fit is held, with the writes behind it", async (t) => {
  const { sqlite, load, stored } = await begin(t, [], NAMED.replace(" || :jwt_sub", ""));
  const page = await load();
  sqlite.exec("ALTER TABLE tasks RENAME title TO name");
  await page.evaluate(`${addNamed(1)}, void add('2'), window.third = add('3'), live.sync()`);
  await until(page, "live.pendingWrites()[0].error?.code === 'internal'");
  await eventually(() => page.evaluate("live.pending === 2 || live.dismiss(live.pendingWrites()[2].id)"));
  assert.equal(await page.evaluate("third"), "closed");
  await load(page);
  await until(page, "live.pendingWrites()[0]?.error && live.pending === 2");
  sqlite.exec("ALTER TABLE tasks RENAME name TO title");
  await eventually(() => stored() === "abc12");
  assert.deepEqual(await page.evaluate("lost"), []);
});

test("a refusal that nobody hears is kept until it is dismissed", async (t) => {
  const { load, network } = await begin(t);
  network(down);
  const [page, deaf] = [await load(), { before: "window.isDeaf = true" }];
  await page.evaluate("void add('x', 1)");
  await storedWrites(page, 1);
  await load(page, deaf);
  network(up);
  await until(page, "live.status.refused === 1");
  await load(page, deaf);
  await until(
    page,
    "listed(live.refusedWrites()) === 'x' && live.refusedWrites()[0].error.constraint === 'unique'",
  );
  assert.equal(await page.evaluate("live.dismiss(live.refusedWrites()[0].id)"), true);
  await storedWrites(page, 0);
});

test("what format 1 has stored is shown and sent", async (t) => {
  const { url, context, between, load, network, stored } = await begin(t);
  const [page, server] = [await context.newPage(), `${between.url}/v1/ws`];
  await page.goto(`${url}/healthz`);
  const write = (id, order, more) => ({
    id,
    fields: { sql: "INSERT INTO tasks (title) VALUES (?)", params: [id] },
    server,
    owner: "gone",
    order,
    ...more,
  });
  const writes = [write("z", 1.7e15, { sent: { at: Date.now(), memory: 1e6 } }), write("y", 1.7e15 + 1)];
  const query = `${server}["SELECT id, title FROM tasks ORDER BY id",null,null,{},false][]`;
  const rows = JSON.stringify({ hash: "0", columns: ["id", "title"], key: [0], rows: [[1, "old"]] });
  await page.evaluate(`new Promise((resolve) => Object.assign(indexedDB.open("livelite:ann", 1), {
    onupgradeneeded({ target: { result } }) {
      result.createObjectStore("rows").put(${JSON.stringify(rows)}, ${JSON.stringify(query)});
      result.createObjectStore("sizes", { keyPath: "query" });
      const store = result.createObjectStore("writes", { keyPath: "id" });
      ${JSON.stringify(writes)}.forEach((write) => store.put(write));
    },
    onsuccess: ({ target }) => resolve(target.result.close()),
  }))`);
  network(down);
  await load(page);
  await until(page, "window.titles === 'old' && live.pending === 2");
  network(up);
  await eventually(() => stored() === "abczy");
});

test("what is stored is bounded, and one call clears it for all tabs", async (t) => {
  const { load, network } = await begin(t);
  const options = { maxBytes: 3000 };
  const [page, other] = [await load(undefined, { options }), await load(undefined, { options })];
  await page.evaluate(
    `for (let n = 0; n < 30; n++) live.subscribe({ sql: "SELECT hex(zeroblob(?))", params: [n * n] }); live.sync()`,
  );
  const rows = await page.evaluate(inStore("rows"));
  assert.ok(rows.length > 0 && rows.join("").length <= 3000, `${rows.length}`);
  network(down);
  await until(page, "live.state === 'reconnecting'");
  assert.equal(await page.evaluate("void add('x'.repeat(3000)), add('y')"), "busy");

  await other.evaluate("storage.clear()");
  network(up);
  await until(page, "titles.length > 3000");
  assert.deepEqual(await page.evaluate("indexedDB.databases()"), []);
});

test("without working storage, a write goes on while the client is connected, and otherwise says so", async (t) => {
  const { load, network, stored } = await begin(t);
  for (const before of [
    "Object.defineProperty(window, 'indexedDB', { get() { throw new Error('forbidden'); } })",
    "indexedDB.open = () => ({})",
    "IDBObjectStore.prototype.put = () => { throw new DOMException('full', 'QuotaExceededError'); }",
    "delete Navigator.prototype.locks",
  ]) {
    const [page, expected] = [await load(undefined, { before }), `${stored()}x`];
    assert.equal((await page.evaluate("add('x')")).changes, 1);
    await until(page, `window.titles === '${expected}'`);
    network(down);
    await until(page, "live.state === 'reconnecting'");
    assert.equal(await page.evaluate("add('y')"), "not_stored");
    await page.evaluate("live.close(), storage.clear()");
    network(up);
  }
});
