import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { eq, sql } from "drizzle-orm";
import { build } from "esbuild";

import { fromDrizzle, migrate } from "../dist/drizzle.js";
import { signGrant } from "../dist/grant.js";
import { grantedQueries } from "../dist/granted.js";
import { connect } from "../dist/index.js";
import { fromKysely } from "../dist/kysely.js";
import { open } from "../dist/node.js";
import { application, bundle, dice, eventually, folder, serve } from "./support.mjs";

await build({ entryPoints: ["test/models.ts"], outfile: "build/models.js" });
const { SCHEMA, drizzleOn, drizzleQueries, kyselyQueries, tasks, users } = await import("../build/models.js");

// The same queries and the same adapter, on Drizzle 1.0, whose relations are declared in another way.
const ONE = `export * from "./dist/drizzle.js";
  import { defineRelations } from "drizzle-orm";
  import { drizzle } from "drizzle-orm/better-sqlite3";
  import { notes, plainQueries, tasks, users } from "./test/models.ts";
  const relations = defineRelations({ users, tasks, notes }, (r) => ({
    users: { tasks: r.many.tasks({ from: r.users.id, to: r.tasks.owner }) },
    tasks: { user: r.one.users({ from: r.tasks.owner, to: r.users.id }), notes: r.many.notes({ from: r.tasks.id, to: r.notes.task }) },
  }));
  import { migrate } from "drizzle-orm/better-sqlite3/migrator";
  export const migrateOwn = (client, migrationsFolder) => migrate(drizzle({ client }), { migrationsFolder });
  export const long = (client) => drizzle({ client, relations }).query.users.findMany({ with: { tasks: { orderBy: { done: "asc", id: "asc" }, with: { notes: true } } } });
  export function queries(client) {
    const [db, orderBy] = [drizzle({ client, relations }), { id: "asc" }];
    return {
      ...plainQueries(db),
      nested: db.query.users.findMany({ columns: { avatar: false }, with: { tasks: { orderBy, limit: 3, with: { notes: { orderBy } } } }, orderBy }),
      first: db.query.tasks.findFirst({ where: { id: 2 }, with: { user: { columns: { name: true } } } }),
    };
  }`;
await build({
  stdin: { contents: ONE, resolveDir: process.cwd() },
  alias: { "drizzle-orm": "drizzle1" },
  external: ["node:*", "better-sqlite3", "kysely", "react"],
  bundle: true,
  format: "esm",
  outfile: "build/one.js",
  logLevel: "error",
});
const one = await import("../build/one.js");

function writeAtRandom(sqlite, roll) {
  const pick = (...values) => values[roll(values.length)];
  const [id, text] = [roll(7), () => pick("a", "", 'é"\\', "[1]", "null", "7")];
  const [table, row] = pick(
    ["users", [text(), pick(null, Buffer.from([0, 255]))]],
    [
      "tasks",
      [
        pick(null, roll(7)),
        text(),
        roll(2),
        pick(null, roll(9)),
        pick(null, "[]", '["x"]'),
        pick(null, 2, 0.25),
      ],
    ],
    ["notes", [roll(7), pick(null, roll(7)), text()]],
  );
  if (roll(5) === 0) sqlite.prepare(`DELETE FROM ${table} WHERE id = ?`).run(id);
  else sqlite.prepare(`REPLACE INTO ${table} VALUES (?${", ?".repeat(row.length)})`).run(id, row);
}

async function begin(t) {
  const { path, sqlite } = application(t, SCHEMA);
  const live = await open(path);
  t.after(() => live.close());
  return { live, sqlite };
}

for (const [name, queriesOn, adapt] of [
  ["Drizzle", drizzleQueries, fromDrizzle],
  ["Drizzle 1.0", one.queries, one.fromDrizzle],
  ["Kysely", kyselyQueries, fromKysely],
]) {
  test(`live rows equal ${name}'s own after random writes, and unchanged ones stay the same objects`, async (t) => {
    const [{ live, sqlite }, roll] = [await begin(t), dice(7)];
    const watched = Object.entries(queriesOn(sqlite)).map(([label, query]) => ({
      label,
      query,
      live: live.subscribe(adapt(query)),
      before: [],
      filled: 0,
    }));
    for (let step = 0; step < 250; step++) {
      writeAtRandom(sqlite, roll);
      await live.sync();
      for (const one of watched) {
        const [own, { rows }] = [[(await one.query.execute()) ?? []].flat(), one.live];
        assert.deepEqual(rows, own, one.label);
        for (const row of rows.filter((row) => row.id !== undefined)) {
          const twin = one.before.find((old) => JSON.stringify(old) === JSON.stringify(row));
          assert.equal(row, twin ?? row, one.label);
        }
        [one.before, one.filled] = [rows, one.filled + Math.sign(rows.length)];
      }
    }
    for (const { label, query, filled } of watched) {
      assert.ok(filled > 50, label);
      assert.deepEqual(await live.query(adapt(query)), [(await query.execute()) ?? []].flat(), label);
    }
  });
}

test("Drizzle's writes and placeholders work too", async (t) => {
  const { live, sqlite } = await begin(t);
  const [db, task] = [
    drizzleOn(sqlite),
    { id: 1, owner: null, title: "a", done: true, due: new Date(5000), tags: ["x"], cost: 1.5 },
  ];
  assert.deepEqual((await live.execute(fromDrizzle(db.insert(tasks).values(task).returning()))).rows, [task]);
  assert.deepEqual(
    await live.query(
      fromDrizzle(
        db
          .select()
          .from(tasks)
          .where(eq(tasks.id, sql.placeholder("id"))),
        { id: 1 },
      ),
    ),
    [task],
  );
  assert.equal((await live.execute(fromDrizzle(db.delete(tasks)))).changes, 1);
});

test("the rows' types are those that running the query would give", () => {
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  const { status, stdout } = spawnSync("npx", ["tsc", ...flags, "test/models.ts"], { encoding: "utf8" });
  assert.deepEqual([status, stdout], [0, ""]);
});

test("an adapter's numbers bind as reals, and still route and limit without a rerun", async (t) => {
  const { path, sqlite } = application(
    t,
    `${SCHEMA} CREATE INDEX by_owner ON tasks (owner);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) INSERT INTO tasks (owner, title, done) SELECT i % 5, 't', 0 FROM n`,
  );
  const { url } = await serve(t, path);
  const live = connect(url);
  t.after(() => live.close());
  const ofOwner = (owner) =>
    drizzleOn(sqlite).select().from(tasks).where(eq(tasks.owner, owner)).orderBy(tasks.id).limit(3).offset(1);
  const lists = [1, 2].map((owner) => live.subscribe(fromDrizzle(ofOwner(owner))));
  await live.sync();
  await live.execute({ sql: "DELETE FROM tasks WHERE id = 6" }, { sync: true });
  assert.deepEqual(
    lists.map((list) => list.rows),
    [await ofOwner(1), await ofOwner(2)],
  );
  const { subscriptions } = await (await fetch(`${url}/v1/subscriptions`)).json();
  const details = await Promise.all(
    subscriptions.map(async ({ id }) => (await fetch(`${url}/v1/subscriptions/${id}`)).json()),
  );
  assert.deepEqual(
    details.map(({ reruns, patches }) => [reruns, patches]),
    [
      [0, 1],
      [0, 0],
    ],
  );
});

test("Kysely keeps its plugins when it is loaded by require", async (t) => {
  const { live, sqlite } = await begin(t);
  const { CamelCasePlugin, Kysely, SqliteDialect } = createRequire(import.meta.url)("kysely");
  const db = new Kysely({
    dialect: new SqliteDialect({ database: sqlite }),
    plugins: [new CamelCasePlugin()],
  });
  sqlite.exec("INSERT INTO users VALUES (1, 'Ada', NULL)");
  assert.deepEqual(await live.query(fromKysely(db.selectFrom("users").select("fullName"))), [
    { fullName: "Ada" },
  ]);
});

const secret = "s".repeat(32);

async function beginGranted(t) {
  const { path, sqlite } = application(t, SCHEMA);
  writeFileSync(`${path}.toml`, `[grants]\nsecret = "${secret}"`);
  const live = connect((await serve(t, path, { flags: ["--config", `${path}.toml`] })).url);
  t.after(() => live.close());
  return { live, sqlite, db: drizzleOn(sqlite) };
}

test("a grant whose columns stand elsewhere is read by name, or fails clearly", async (t) => {
  const { live, sqlite, db } = await beginGranted(t);
  sqlite.exec(
    "INSERT INTO users VALUES (7, 'Ada', NULL); INSERT INTO tasks (id, owner, title, done) VALUES (1, 7, 'a', 1)",
  );
  const joined = (fields) =>
    fromDrizzle(db.select(fields).from(tasks).innerJoin(users, eq(users.id, tasks.owner)));
  const [id, user, done, twice] = [tasks.id, users.id, tasks.done, sql`2 * ${users.id}`];
  const read = async (own, granted) => live.query({ ...own, grant: await signGrant(granted, { secret }) });
  assert.deepEqual(
    await read(joined({ id, user, done, twice }), joined({ twice, title: tasks.title, done, user, id })),
    [{ id: 1, user: 7, done: true, twice: 14 }],
  );
  const plain = fromDrizzle(db.select({ id, done }).from(tasks));
  assert.deepEqual(await read(plain, { sql: "SELECT done, title, id FROM tasks" }), [{ id: 1, done: true }]);
  await assert.rejects(read(plain, { sql: "SELECT id, title FROM tasks" }), /lacks the column done/);
  const nested = (columns, where) =>
    fromDrizzle(db.query.users.findMany({ columns: { id: true }, with: { tasks: { columns, where } } }));
  assert.deepEqual(await read(nested({ title: true }), nested({ title: true }, eq(tasks.done, true))), [
    { id: 7, tasks: [{ title: "a" }] },
  ]);
  await assert.rejects(read(nested({ title: true }), nested({ id: true })), /lacks the column tasks/);

  // The back end is deployed twice while the page is open.
  const deployed = [joined({ id, user }), joined({ user, id }), joined({ user })];
  const [seen, errors] = [[], []];
  const grant = () => signGrant(deployed.shift(), { secret, seconds: 2 });
  live.subscribe(
    { ...deployed[0], grant },
    (rows) => seen.push(rows),
    (error) => errors.push(error.message),
  );
  await eventually(() => errors.length > 0);
  assert.deepEqual(seen, [[{ id: 1, user: 7 }], [{ id: 1, user: 7 }]]);
  assert.match(errors[0], /lacks the column id/);
});

test("a typed grant gives the ORM's rows to a page that has no ORM", async (t) => {
  const [{ live, sqlite, db }, roll] = [await beginGranted(t), dice(3)];
  const all = [
    ...Object.entries(drizzleQueries(sqlite)).map(([label, query]) => [label, query, fromDrizzle]),
    ...Object.entries(one.queries(sqlite)).map(([label, query]) => [
      `${label} in 1.0`,
      query,
      one.fromDrizzle,
    ]),
    ["Kysely", kyselyQueries(sqlite).bare, fromKysely],
  ];
  const granted = grantedQueries((_, [at]) => signGrant(all[at][2](all[at][1]), { secret, typed: true }));
  const lists = all.map((_, at) => live.subscribe(granted("any", at)));
  await eventually(() => lists.every((list) => list.state.status === "live"));
  // A page has no Buffer.
  const inPage = (rows) => structuredClone([rows ?? []].flat());
  for (let step = 0; step < 100; step++) {
    writeAtRandom(sqlite, roll);
    await live.sync();
    for (const [at, [label, query]] of all.entries())
      assert.deepEqual(inPage(lists[at].rows), inPage(await query.execute()), label);
  }
  assert.doesNotMatch(await bundle('export * from "./dist/granted.js"'), /drizzle/i);

  const loud = fromDrizzle(db.select({ loud: sql`'a'`.mapWith((text) => text.toUpperCase()) }).from(tasks));
  assert.throws(() => signGrant(loud, { secret, typed: true }), /field loud has a conversion of its own/);
  await assert.rejects(live.query(grantedQueries(() => signGrant(loud, { secret }))("loud")), /typed: true/);
});

test("of a long nested list, only the changed rows are decoded", async (t) => {
  const many =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300) INSERT INTO tasks (id, owner, title, done) SELECT 2 * i, 1, 'é😀\"],{' || i, 0 FROM n";
  const { path, sqlite } = application(t, `${SCHEMA} INSERT INTO users VALUES (1, 'Ada', NULL); ${many}`);
  const [live, roll] = [await open(path), dice(5)];
  t.after(() => live.close());
  const queries = [
    [
      drizzleOn(sqlite).query.users.findMany({
        with: { tasks: { orderBy: [tasks.done, tasks.id], with: { notes: true } } },
      }),
      fromDrizzle,
    ],
    [one.long(sqlite), one.fromDrizzle],
  ];
  let decoded = 0;
  const subscriptions = queries.map(([query, from]) => {
    const spec = from(query);
    const counting = (rows) => rows.map((row) => ((decoded += row.tasks.length), row));
    return live.subscribe({ ...spec, decode: (...args) => counting(spec.decode(...args)) });
  });
  await live.sync();
  for (let step = 0; step < 150; step++) {
    const write = () => {
      const id = roll(4) > 0 ? roll(610) : [0, 2, 600, 609][roll(4)];
      return [
        `UPDATE tasks SET title = title || '\\"' WHERE id = ${id}`,
        `UPDATE tasks SET done = 1 - done, due_at = ${step} WHERE id = ${id}`,
        `DELETE FROM tasks WHERE id = ${id}`,
        `REPLACE INTO tasks (id, owner, title, done) VALUES (${id}, 1, '}', 0)`,
        `INSERT INTO notes (task, body) VALUES (${id}, 'ü')`,
      ][roll(5)];
    };
    const [before, sql] = [
      subscriptions[0].rows[0].tasks,
      Array.from({ length: 1 + roll(3) }, write).join(";"),
    ];
    decoded = 0;
    await live.execute({ sql }, { sync: true });
    assert.ok(decoded < 30, `${decoded} rows after ${sql}`);
    for (const [at, [query]] of queries.entries()) assert.deepEqual(subscriptions[at].rows, await query, sql);
    assert.ok(subscriptions[0].rows[0].tasks.filter((task) => !before.includes(task)).length <= 3, sql);
  }
});

test("migrate reads both kinds of folder, runs a late migration, and is whole or not at all", async (t) => {
  const { path, sqlite } = application(
    t,
    "PRAGMA foreign_keys = OFF; CREATE TABLE log (n); CREATE TABLE old (id INTEGER PRIMARY KEY, up REFERENCES old); INSERT INTO old VALUES (1, 9)",
  );
  const live = await open(path);
  t.after(() => live.close());
  const [add, logged] = [
    (n) => `INSERT INTO log VALUES (${n})`,
    () => sqlite.prepare("SELECT n FROM log").pluck().all(),
  ];
  const entries = [1, 3].map((n) => ({ tag: `000${n}_add`, when: Date.UTC(2026, 0, n, 0, 0, 0, 123) }));
  await migrate(live, {
    journal: { entries },
    migrations: { "./0001_add.sql": add(1), "./0003_add.sql": add(3) },
  });
  const folders = (...numbers) =>
    Object.fromEntries(numbers.map((n) => [`./drizzle/2026010${n}000000_add/migration.sql`, add(n)]));
  const wrong = { "./20260109000000_wrong/migration.sql": `${add(9)}; COMMIT; SELECT * FROM missing` };
  await assert.rejects(migrate(live, { migrations: { ...folders(1, 2, 3), ...wrong } }), {
    code: "unknown_table",
  });
  for (let run = 0; run < 2; run++) await migrate(live, { migrations: folders(4, 3, 2, 1) });
  assert.deepEqual(logged(), [1, 3, 2, 4]);

  // Drizzle 1.0's own migrator and ours keep one table.
  sqlite.exec("DROP TABLE __drizzle_migrations; DELETE FROM log");
  await migrate(live, { migrations: folders(1, 3) });
  const migrationsFolder = folder(t);
  for (const [file, sql] of Object.entries(folders(1, 2, 3))) {
    mkdirSync(dirname(join(migrationsFolder, file)), { recursive: true });
    writeFileSync(join(migrationsFolder, file), sql);
  }
  one.migrateOwn(sqlite, join(migrationsFolder, "drizzle"));
  await migrate(live, { migrations: folders(1, 2, 3) });
  assert.deepEqual(logged(), [1, 3, 2]);
});
