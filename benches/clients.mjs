// What the JavaScript client costs, in processor time. Each figure is a ratio of two medians of one run.
// Run `cargo build --release`, and `npm ci && npm run build` in clients/js, and then `node benches/clients.mjs [NAME]`.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { fromDrizzle } from "../clients/js/dist/drizzle.js";
import { open } from "../clients/js/dist/node.js";
import { liveCollectionOptions } from "../clients/js/dist/tanstack.js";

const require = createRequire(new URL("../clients/js/", import.meta.url));
const load = (name) =>
  import(pathToFileURL(require.resolve(name).replace("/cjs/", "/esm/").replace(/cjs$/, "js")));
const [Sqlite, { relations }, { drizzle }, { integer, sqliteTable, text }, { createCollection }] = [
  require("better-sqlite3"),
  ...(await Promise.all(
    ["drizzle-orm", "drizzle-orm/sqlite-proxy", "drizzle-orm/sqlite-core", "@tanstack/db"].map(load),
  )),
];
process.env.LIVELITE_BINARY ??= fileURLToPath(new URL("../target/release/livelite", import.meta.url));

const folder = mkdtempSync(join(tmpdir(), "livelite-"));
const lists = sqliteTable("lists", { id: integer().primaryKey() });
const tasks = sqliteTable("tasks", {
  id: integer().primaryKey(),
  list: integer(),
  title: text(),
  done: integer({ mode: "boolean" }),
});
const ofLists = relations(lists, ({ many }) => ({ tasks: many(tasks) }));
const ofTasks = relations(tasks, ({ one }) => ({
  of: one(lists, { fields: [tasks.list], references: [lists.id] }),
}));
const db = drizzle(() => {}, { schema: { lists, tasks, ofLists, ofTasks } });
const [ALL, ADD] = ["SELECT * FROM tasks ORDER BY id", "INSERT INTO tasks VALUES (?, ?, ?, ?)"];
const rowsOf = (count) =>
  Array.from({ length: count }, (_, n) => [n + 1, 1, `The task with the number ${n}`, 0]);

let files = 0;
async function start(count) {
  const path = join(folder, `${++files}.db`);
  const app = new Sqlite(path);
  app.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE lists (id INTEGER PRIMARY KEY); INSERT INTO lists VALUES (1);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, list INTEGER, title TEXT, done INTEGER); CREATE INDEX by_list ON tasks (list)`);
  const insert = app.prepare(ADD);
  const fill = app.transaction((rows) => rows.forEach((row) => insert.run(row)));
  fill(rowsOf(count));
  return { path, app, fill, live: await open(path, { args: ["--synchronous", "normal"] }) };
}

/** In microseconds: of this process, and of the engines that it has started. This takes Linux. */
const own = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b);
const engines = () => {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ").filter(Boolean);
  const threads = children.flatMap((child) =>
    readdirSync(`/proc/${child}/task`).map((task) => `/proc/${child}/task/${task}/schedstat`),
  );
  return threads.reduce((sum, file) => sum + parseInt(readFileSync(file, "utf8")) / 1000, 0);
};
async function timed(work, clock = own) {
  const before = clock();
  await work();
  return clock() - before;
}

/** Each of `sides` gives one time. The first rounds warm up. */
async function compare(name, target, sides, rounds = 9) {
  const times = sides.map(() => []);
  for (let round = 0; round < rounds + 3; round++)
    for (const [at, side] of sides.entries()) times[at].push(await side(round));
  const [ours, base] = times.map((all) => all.slice(3).sort((a, b) => a - b)[rounds >> 1]);
  const verdict = ours / base <= target ? "" : "  MISSED";
  console.log(
    `${name}: ${(ours / base).toFixed(2)} × (${ours.toFixed(0)} µs against ${base.toFixed(0)}), target ${target}${verdict}`,
  );
}

/** One changed row of a large result, against one of 100. */
async function oneChange(name, count, target, follow) {
  const sideOf = async (count) => {
    const { live } = await start(count);
    await follow(live);
    await live.sync();
    const change = (n) =>
      live.execute(
        { sql: "UPDATE tasks SET done = 1 - done WHERE id = ?", params: [1 + ((n * 7919) % count)] },
        { sync: true },
      );
    const side = async (round) =>
      (await timed(async () => {
        for (let n = 0; n < 100; n++) await change(100 * round + n);
      })) / 100;
    return Object.assign(side, { live });
  };
  const sides = [await sideOf(count), await sideOf(100)];
  await compare(`${name}, of ${count}`, target, sides);
  sides.forEach(({ live }) => live.close());
}

const WORKLOADS = {
  async drizzle() {
    for (const count of [50_000, 200_000])
      await oneChange("one row through Drizzle", count, 3, (live) =>
        live.subscribe(fromDrizzle(db.select().from(tasks).orderBy(tasks.id)), () => {}),
      );
  },
  async tanstack() {
    const follow = (client) =>
      createCollection(
        liveCollectionOptions({ client, query: { sql: ALL }, getKey: (task) => task.id }),
      ).preload();
    for (const count of [50_000, 200_000]) await oneChange("one row through TanStack DB", count, 3, follow);
  },
  nested: () =>
    oneChange("one child under Drizzle's with", 5000, 5, (live) =>
      live.subscribe(fromDrizzle(db.query.lists.findMany({ with: { tasks: true } })), () => {}),
    ),
  async front() {
    const { live } = await start(320_000);
    live.subscribe({ sql: ALL }, () => {});
    await live.sync();
    let server;
    const remove = (round) =>
      live.execute(
        { sql: "DELETE FROM tasks WHERE id <= ?", params: [10_000 * (round + 1)] },
        { sync: true },
      );
    const client = async (round) => {
      const before = engines();
      return timed(() => remove(round)).finally(() => (server = engines() - before));
    };
    await compare("10,000 rows leave the front of 200,000 or more, against the server", 1, [
      client,
      () => server,
    ]);
    live.close();
  },
  async blob() {
    const { app, live } = await start(0);
    app.exec("CREATE TABLE blobs AS SELECT randomblob(4 << 20) AS bytes");
    const sql = "SELECT bytes FROM blobs";
    await compare("a blob of 4 MiB, against better-sqlite3", 10, [
      () => timed(() => live.query({ sql })),
      () => timed(() => app.prepare(sql).get()),
    ]);
    live.close();
  },
  async many() {
    const [ours, bare, rows] = [await start(0), await start(0), rowsOf(100_000)];
    const emptied =
      ({ app }, work) =>
      async () => (
        app.exec("DELETE FROM tasks"),
        await ours.live.sync(),
        timed(work, () => own() + engines())
      );
    const sides = [
      emptied(ours, () => ours.live.executeMany({ sql: ADD }, rows)),
      emptied(bare, () => bare.fill(rows)),
    ];
    await compare("100,000 rows written, with the engine's time, against better-sqlite3", 3, sides, 5);
    [ours, bare].forEach(({ live }) => live.close());
  },
  async snapshot() {
    const { path, live } = await start(10_000);
    const message = execFileSync(process.env.LIVELITE_BINARY, ["serve", path, "--stdio"], {
      input: JSON.stringify({ type: "query", id: "q", sql: ALL }),
    }).toString();
    const plain = () => {
      const { columns, rows } = JSON.parse(message);
      return rows.map((values) => {
        const row = {};
        for (let at = 0; at < columns.length; at++) row[columns[at]] = values[at];
        return row;
      });
    };
    const subscribe = async () => {
      const query = live.subscribe({ sql: ALL }, () => {});
      await live.sync();
      query.close();
      await null;
    };
    await compare(
      "a snapshot of 10,000 rows, against JSON.parse and a loop",
      2,
      [() => timed(subscribe), () => timed(plain)],
      21,
    );
    live.close();
  },
};
for (const [name, run] of Object.entries(WORKLOADS)) if (name.includes(process.argv[2] ?? "")) await run();
rmSync(folder, { recursive: true });
process.exit();
