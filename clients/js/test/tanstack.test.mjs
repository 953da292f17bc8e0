import assert from "node:assert/strict";
import { test } from "node:test";

import { createCollection, createTransaction } from "@tanstack/db";

import { connect } from "../dist/index.js";
import { open } from "../dist/node.js";
import { commitTransaction, liveCollectionOptions } from "../dist/tanstack.js";
import { TASKS, application, eventually, serve } from "./support.mjs";

async function begin(t) {
  const refusal =
    "CREATE TRIGGER no BEFORE UPDATE ON tasks WHEN new.title = 'no' BEGIN SELECT raise(ABORT, 'not that'); END";
  const { path, sqlite } = application(t, `${TASKS}; ${refusal}`);
  const client = await open(path);
  const tasks = createCollection(
    liveCollectionOptions({
      client,
      query: { sql: "SELECT id, title FROM tasks WHERE list = 1" },
      getKey: (task) => task.id,
      insert: ({ id, title }) => ({ sql: "INSERT INTO tasks VALUES (?, 1, ?)", params: [id, title] }),
      update: ({ id, title }) => ({
        sql: "UPDATE tasks SET title = trim(?) WHERE id = ?",
        params: [title, id],
      }),
      delete: ({ id }) => ({ sql: "DELETE FROM tasks WHERE id = ?", params: [id] }),
    }),
  );
  t.after(() => tasks.cleanup().then(() => client.close()));
  await tasks.preload();
  const shown = () =>
    tasks.toArray
      .toSorted((a, b) => a.id - b.id)
      .map((task) => task.title)
      .join();
  const seen = [shown()];
  tasks.subscribeChanges(() => shown() === seen.at(-1) || seen.push(shown()), { includeInitialState: true });
  return { tasks, sqlite, shown, seen };
}

test("a change shows at once, and is confirmed without a flicker", async (t) => {
  const { tasks, sqlite, shown, seen } = await begin(t);
  const changes = [
    tasks.insert({ id: 9, title: "x" }),
    tasks.update(1, (task) => (task.title = "y")),
    tasks.delete(2),
  ];
  assert.equal(shown(), "y,x");
  await Promise.all(changes.map((change) => change.isPersisted.promise));
  assert.deepEqual(seen, ["a,b", "a,b,x", "y,b,x", "y,x"]);
  assert.deepEqual(sqlite.prepare("SELECT title FROM tasks WHERE list = 1").pluck().all(), ["y", "x"]);
  sqlite.exec("DELETE FROM tasks WHERE id = 9; UPDATE tasks SET list = 1");
  await eventually(() => shown() === "y,c");
});

test("what the server stores replaces the guess, and what it refuses is rolled back", async (t) => {
  const { tasks, seen } = await begin(t);
  await tasks.update(1, (task) => (task.title = " z")).isPersisted.promise;
  await tasks.update(1, (task) => (task.title = "z ")).isPersisted.promise;
  await assert.rejects(tasks.update(2, (task) => (task.title = "no")).isPersisted.promise, /not that/);
  assert.deepEqual(seen, ["a,b", " z,b", "z,b", "z ,b", "z,b", "z,no", "z,b"]);
});

test("a transaction is one write, and transactions arrive in their order", async (t) => {
  const { tasks, sqlite, shown } = await begin(t);
  const stored = () => sqlite.prepare("SELECT group_concat(title) FROM tasks WHERE list = 1").pluck().get();
  const partly = tasks.update([1, 2], ([one, two]) => ([one.title, two.title] = ["yes", "no"]));
  await assert.rejects(partly.isPersisted.promise, { index: 1 });
  assert.deepEqual([shown(), stored()], ["a,b", "a,b"]);

  const both = tasks.update([1, 2], (all) => all.forEach((task) => (task.title = "first")));
  const last = tasks.update(2, (task) => (task.title = "last"));
  await Promise.all([both, last].map((change) => change.isPersisted.promise));
  assert.deepEqual([shown(), stored()], ["first,last", "first,last"]);

  const mixed = createTransaction({ mutationFn: commitTransaction });
  mixed.mutate(() => (tasks.delete(1), tasks.insert({ id: 3, title: "taken" })));
  await assert.rejects(mixed.isPersisted.promise, { constraint: "unique" });
  assert.deepEqual([shown(), stored()], ["first,last", "first,last"]);
});

test("a stalled query is an error until it works again", async (t) => {
  const { tasks, sqlite, shown } = await begin(t);
  sqlite.exec("ALTER TABLE tasks RENAME TO away");
  await eventually(() => tasks.status === "error");
  sqlite.exec("DELETE FROM away WHERE id = 1; ALTER TABLE away RENAME TO tasks");
  await eventually(() => tasks.status === "ready");
  assert.equal(shown(), "b");
});

test("a grant that cannot be fetched is an error only while the server answers", async (t) => {
  const { url, kill } = await serve(t, application(t).path);
  const client = connect(url);
  t.after(() => client.close());
  let tries = 0;
  const grant = () => Promise.reject(new Error(`try ${++tries}`));
  const collection = () => {
    const insert = () => ({ sql: "SELECT 1" });
    const query = { grant: () => grant() };
    const made = createCollection(liveCollectionOptions({ client, query, getKey: (row) => row.id, insert }));
    made.preload().catch(() => {});
    return made;
  };
  const online = collection();
  await eventually(() => online.status === "error");
  await Promise.all([online.cleanup(), kill()]);
  const [offline, before] = [collection(), tries];
  await eventually(() => tries > before + 1);
  offline.insert({ id: 1 }).isPersisted.promise.catch(() => {});
  assert.deepEqual([offline.status, offline.size], ["loading", 1]);
});

test("a change stays until a lagging replica has it, and a delta asks for the keys of its own rows", async (t) => {
  const [primary, replica] = [application(t), application(t)];
  const writeUrl = (await serve(t, primary.path, { flags: ["--allow-writes"] })).url;
  const client = connect((await serve(t, replica.path, { flags: [] })).url, { writeUrl });
  const asked = new Set();
  const tasks = createCollection(
    liveCollectionOptions({
      client,
      query: { sql: "SELECT id, title FROM tasks" },
      getKey: (task) => (asked.add(task.id), task.id),
      update: ({ id, title }) => ({ sql: "UPDATE tasks SET title = ? WHERE id = ?", params: [title, id] }),
    }),
  );
  t.after(() => tasks.cleanup().then(() => client.close()));
  await tasks.preload();
  asked.clear();
  const change = tasks.update(1, (task) => (task.title = "z"));
  await eventually(
    () => client.pending === 0 && primary.sqlite.prepare("SELECT 1 FROM tasks WHERE title = 'z'").get(),
  );
  await client.sync();
  await client.sync();
  assert.deepEqual([tasks.get(1).title, change.state], ["z", "persisting"]);
  await primary.sqlite.backup(replica.path);
  await change.isPersisted.promise;
  assert.deepEqual([tasks.get(1).title, [...asked]], ["z", [1]]);
});
