import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";

import { binary, database } from "./support.mjs";

const CONFIG = `
[grants]
secret_env = "NOT_SET"
[queries]
all = "SELECT count(*) AS n FROM tasks"
"by position" = "SELECT title FROM tasks WHERE id = ?"
[queries.page]
sql = "SELECT id, title FROM tasks WHERE list IN (SELECT value FROM json_each(:lists)) AND :jwt_sub LIMIT :n"
params = { lists = "integer[]", n = { type = "integer", default = 50 } }
[writes.add]
sql = "INSERT INTO tasks (title) VALUES (:title) RETURNING id; DELETE FROM tasks WHERE id < 0"
params = { title = "text" }`;

const PROGRAM = `
import { connect } from "livelite";
import { useInfiniteLiveQuery, useLiveQuery } from "livelite/react";

const live = connect("");
live.subscribe({ name: "page", params: { lists: [1] } }, ([row]) => row satisfies { id: number; title: string | null });
(await live.query({ name: "all" }))[0].n satisfies number;
(await live.query({ name: "by position", params: [1] }))[0].title?.length;
(await live.execute({ name: "add", params: { title: "a" } })).rows[0].id satisfies number;
useLiveQuery({ name: "all" }).rows[0].n satisfies number;
useInfiniteLiveQuery((n) => ({ name: "page", params: { lists: [], n } })).rows[0].id satisfies number;
(await live.query<{ own: string }>({ sql: "SELECT 1", params: [1] }))[0].own;
${[
  `live.subscribe({ name: "pgae", params: { lists: [1] } })`,
  `live.subscribe({ name: "page", params: { lists: [1], m: 1 } })`,
  `live.subscribe({ name: "page", params: { lists: ["1"] } })`,
  `live.subscribe({ name: "page" })`,
  `live.query({ name: "all", params: { n: 1 } })`,
  `live.query({ name: "add", params: { title: "a" } })`,
  `live.execute({ name: "add", params: { titel: "a" } })`,
  `useLiveQuery({ name: "al" })`,
  `useLiveQuery({ name: "page", params: { lists: [] } }).rows[0].title.length`,
]
  .map((wrong) => `// @ts-expect-error\n${wrong};`)
  .join("\n")}`;

test("with the generated types, a misspelt name or parameter does not compile", (t) => {
  const db = database(t);
  const here = (name) => join(dirname(db), name);
  writeFileSync(here("livelite.toml"), CONFIG);
  writeFileSync(
    here("livelite.d.ts"),
    execFileSync(binary, ["types", db, "--config", here("livelite.toml")]),
  );
  writeFileSync(here("program.mts"), PROGRAM);
  mkdirSync(here("node_modules"));
  symlinkSync(resolve("."), here("node_modules/livelite"));
  const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  const tsc = spawnSync("npx", ["tsc", ...flags, here("program.mts"), here("livelite.d.ts")], {
    encoding: "utf8",
  });
  assert.deepEqual([tsc.stdout, tsc.status], ["", 0]);
});
