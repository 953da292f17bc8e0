// Devices in Node and in Chromium, against the real server. `browser/build` has to have run.
/* global live */
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { drizzle } from "drizzle-orm/sqlite-proxy";

import { driverOf, fromDrizzle } from "../dist/drizzle.js";
import { open } from "../dist/node.js";
import { site } from "./pages.mjs";
import { application, eventually, folder, proxy, serve } from "./support.mjs";

const SECRET = "a secret of at least thirty-two bytes";
const SCHEMA = `CREATE TABLE notes (id TEXT PRIMARY KEY, author TEXT, likes INTEGER NOT NULL DEFAULT 0);
  INSERT INTO notes VALUES ('a', 'ada', 0)`;
const CONFIG = `
[jwt]
algorithm = "HS256"
secret = "${SECRET}"
[shapes]
notes = "SELECT * FROM notes"
[writes.add]
sql = "INSERT INTO notes (id, author) VALUES (:id, :jwt_sub)"
require = [{ sql = "SELECT :id <> 'rude'", message = "not that word" }]
local = true
[writes.like]
sql = "UPDATE notes SET likes = likes + 1 WHERE id = :id"
local = true`;
const NOTES = "SELECT id, author, likes FROM notes ORDER BY id";

function tokenOf(sub, seconds = 600) {
  const parts = [{ alg: "HS256" }, { sub, exp: Math.floor(Date.now() / 1000) + seconds }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

/** The devices reach the server through a proxy, which `setOnline` cuts. */
async function begin(t) {
  const { path, sqlite } = application(t, SCHEMA);
  const config = join(folder(t), "livelite.toml");
  writeFileSync(config, CONFIG);
  const server = await serve(t, path, {
    flags: ["--allow-writes", "--config", config, "--allow-origin", "*"],
  });
  const network = await proxy(t, server.url);
  const setOnline = (isOnline) => ((network.pass = (bytes) => isOnline && bytes), isOnline || network.cut());
  return { sqlite, url: network.url, setOnline };
}

async function device(t, url, token, path = join(folder(t), "device.db")) {
  const live = await open(path, { sync: { url, token } });
  t.after(() => live.close());
  return live;
}

test("a device in Node shows its writes at once, lists them, and learns how they end", async (t) => {
  const { url, setOnline } = await begin(t);
  const live = await device(t, url, tokenOf("ada"));
  const following = live.follow({ name: "notes" });
  await following.ready;
  const seen = [];
  live.subscribe({ sql: "SELECT group_concat(id) AS ids FROM notes" }, ([{ ids }]) => seen.push(ids));
  await eventually(() => live.state === "open" && seen.length > 0);
  setOnline(false);
  await eventually(() => live.status.state === "reconnecting");

  const good = await live.execute({ name: "add", params: { id: "b" } });
  const rude = await live.execute({ writes: [{ name: "add", params: { id: "rude" } }] });
  assert.deepEqual([seen.at(-1), live.status.pending], ["a,b,rude", 2]);
  assert.deepEqual(live.pendingWrites()[0], {
    id: good.write,
    write: { name: "add", params: { id: "b" } },
    isStored: true,
  });
  await assert.rejects(live.execute({ name: "add", params: { id: "a" } }), { constraint: "unique" });
  await assert.rejects(live.execute({ sql: "DELETE FROM notes" }), { code: "forbidden" });

  setOnline(true);
  await live.outcome(good.write);
  await assert.rejects(live.outcome(rude.write), { message: /not that word/ });
  assert.deepEqual(seen, ["a", "a,b", "a,b,rude", "a,b"]);
  assert.deepEqual([live.status.pending, live.status.refused], [0, 1]);
  assert.equal(await live.dismiss(live.refusedWrites()[0].id), true);
  assert.equal(live.status.refused, 0);
  await following.unfollow();
  assert.deepEqual(await live.query({ sql: NOTES }), []);
  await assert.rejects(live.follow({ name: "none" }).ready, { code: "not_found" });
});

test("a token is fetched again when it is refused, and another user cannot open the file", async (t) => {
  const { url } = await begin(t);
  const [path, tokens] = [join(folder(t), "device.db"), [undefined, tokenOf("ada", -600), tokenOf("ada")]];
  const live = await device(t, url, () => tokens.shift(), path);
  const codes = new Set();
  live.onStatus(({ reason }) => codes.add(reason?.code));
  await live.sync({ server: true });
  assert.ok(codes.has("unauthorized") && tokens.length === 0);
  live.close();
  await assert.rejects(
    device(t, url, async () => tokenOf("bob"), path),
    { code: "forbidden" },
  );
});

test("a subscription waits for the first tables, and a misspelt one then fails", async (t) => {
  const { url, setOnline } = await begin(t);
  setOnline(false);
  const [live, seen] = [await device(t, url, tokenOf("ada")), []];
  live.follow({ name: "notes" });
  for (const sql of ["SELECT id FROM notes", "SELECT id FROM noets"])
    live.subscribe(
      { sql },
      ([{ id }]) => seen.push(id),
      ({ code }) => seen.push(code),
    );
  await live.sync();
  assert.deepEqual(seen, []);
  setOnline(true);
  await eventually(() => seen.length === 2);
  assert.deepEqual(seen, ["a", "unknown_table"]);
});

test("Drizzle's queries are live on a device", async (t) => {
  const { sqlite, url } = await begin(t);
  const live = await device(t, url, tokenOf("ada"));
  await live.follow({ name: "notes" }).ready;
  const notes = sqliteTable("notes", { id: text(), likes: integer() });
  let shown;
  live.subscribe(
    fromDrizzle(
      drizzle(...driverOf(live))
        .select()
        .from(notes),
    ),
    (rows) => (shown = rows),
  );
  sqlite.exec("UPDATE notes SET likes = 10");
  await live.execute({ name: "like", params: { id: "a" } });
  await live.sync({ server: true });
  assert.deepEqual(shown, [{ id: "a", likes: 11 }]);
});

const APP = `
  import { createElement as h } from "react";
  import { createRoot } from "react-dom/client";
  import { open } from "./dist/browser.js";
  import { useLiveQuery, useStatus } from "./dist/react.js";
  function Notes() {
    const [{ rows }, { state, pending }] = [useLiveQuery(live, { sql: "${NOTES}" }), useStatus(live)];
    return [state, pending, ...rows.map((row) => Object.values(row).join("-"))].join(" ");
  }
  export async function begin(sync) {
    window.live = await open("notes.db", { sync });
    await live.follow({ name: "notes" }).ready;
    createRoot(document.body).render(h(Notes));
  }`;

async function profile(t, url, user) {
  const { load, restart } = await site(t, APP);
  const show = async (page) => {
    page = await load(page);
    await page.evaluate((sync) => begin(sync), { url, token: tokenOf(user) });
    return page;
  };
  return { show, restart };
}

const run = (page, name, id) => page.evaluate((write) => live.execute(write), { name, params: { id } });
const shows = (page, wanted) =>
  page.waitForFunction((wanted) => document.body.textContent === wanted, wanted);

test("two profiles in Chromium go offline, write, reload, and end with the server's rows", async (t) => {
  const { sqlite, url, setOnline } = await begin(t);
  const [adas, bobs] = [await profile(t, url, "ada"), await profile(t, url, "bob")];
  let [ada, bob] = [await adas.show(), await bobs.show()];
  await Promise.all([ada, bob].map((page) => shows(page, "open 0 a-ada-0")));

  setOnline(false);
  for (const page of [ada, bob]) await run(page, "like", "a");
  await run(ada, "add", "b");
  await run(bob, "add", "rude");
  await run(bob, "add", "c");
  sqlite.exec("INSERT INTO notes VALUES ('d', 'cy', 7)");
  await adas.show(ada);
  await bobs.restart();
  bob = await bobs.show();
  await shows(ada, "reconnecting 2 a-ada-1 b-ada-0");
  await shows(bob, "reconnecting 3 a-ada-1 c-bob-0 rude-bob-0");

  setOnline(true);
  await Promise.all([ada, bob].map((page) => shows(page, "open 0 a-ada-2 b-ada-0 c-bob-0 d-cy-7")));
  assert.deepEqual(await ada.evaluate((sql) => live.query({ sql }), NOTES), sqlite.prepare(NOTES).all());
  assert.match(await bob.evaluate(() => live.refusedWrites()[0].error.message), /not that word/);
});

test("tabs share a device, and the next one syncs when the first has gone", async (t) => {
  const { url, setOnline } = await begin(t);
  const { show } = await profile(t, url, "ada");
  const [first, second] = [await show(), await show()];
  setOnline(false);
  await run(first, "like", "a");
  await shows(second, "reconnecting 1 a-ada-1");
  await first.close();
  await run(second, "like", "a");
  setOnline(true);
  await shows(second, "open 0 a-ada-2");
  const replacing = async () => live.import(await live.export()).catch((error) => error.code);
  assert.equal(await second.evaluate(replacing), "forbidden");
  const opening = (sync) => open("notes.db", { sync }).catch((error) => error.code);
  assert.equal(await second.evaluate(opening, { url, token: tokenOf("bob") }), "forbidden");
});
