// Tries the packed packages under pnpm, esbuild, Vite and Next.js: node scripts/bundlers.mjs [COMMAND]
// It installs those from npm, which takes too long for CI. Without COMMAND, cargo builds it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

import { browse, database, eventually, serve, write } from "../test/support.mjs";

const root = mkdtempSync(join(tmpdir(), "livelite-bundlers-"));
after(() => rmSync(root, { recursive: true }));
const env = { ...process.env, LIVELITE_BINARY: "", NEXT_TELEMETRY_DISABLED: "1", NO_COLOR: "1" };
delete env.NODE_TEST_CONTEXT;
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, env, encoding: "utf8" }).trim();
const packer = fileURLToPath(new URL("pack.mjs", import.meta.url));
const [platform, main] = run(".", "node", packer, root, ...process.argv.slice(2)).split("\n");
const platformName = `livelite-${process.platform}-${process.arch}`;

/** An application that depends on livelite alone. The command's package comes as livelite's own dependency. */
function project(name, manager, dependencies, files) {
  const [cwd, overrides] = [join(root, name), { [platformName]: `file:${platform}` }];
  const manifest = { private: true, dependencies: { livelite: `file:${main}`, ...dependencies }, overrides };
  const workspace = JSON.stringify({ overrides, strictDepBuilds: false });
  for (const [path, text] of Object.entries({
    ...files,
    "package.json": JSON.stringify(manifest),
    "pnpm-workspace.yaml": workspace,
  })) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  run(
    cwd,
    ...(manager === "npm" ? ["npm", "install", "--silent"] : ["npx", "--yes", "pnpm", "install", "--silent"]),
  );
  return cwd;
}

/** Starts a program that serves pages, and returns the address that it prints. */
async function host(t, cwd, ...args) {
  const child = spawn("node", args, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  let said = "";
  child.stdout.on("data", (text) => (said += text));
  await eventually(() => /http:\/\/127\.0\.0\.1:[1-9]\d*/.test(said));
  return /http:\/\/127\.0\.0\.1:[1-9]\d*/.exec(said)[0];
}

const LIST = (url) => `
  import { connect } from "livelite";
  import { fromDrizzle } from "livelite/drizzle";
  import { LiveliteProvider, useLiveQuery } from "livelite/react";
  import { indexedDbStorage } from "livelite/storage";
  import { drizzle } from "drizzle-orm/sqlite-proxy";
  import { sqliteTable, text } from "drizzle-orm/sqlite-core";
  const client = globalThis.document && connect("${url}", { storage: indexedDbStorage("ann") });
  const tasks = sqliteTable("tasks", { title: text() });
  const titles = fromDrizzle(drizzle(() => {}).select().from(tasks).orderBy(tasks.title));
  function Rows() {
    const { rows, status } = useLiveQuery(titles);
    return <p>{status + " " + rows.map((row) => row.title).join("")}</p>;
  }
  export default function List() {
    return <LiveliteProvider client={client}><Rows /></LiveliteProvider>;
  }`;
const PAGE = { react: "19", "react-dom": "19", "drizzle-orm": "0.45" };

async function isLive(t, address, db) {
  const page = await browse(t);
  page.on("pageerror", assert.fail);
  await page.goto(address);
  await page.getByText("live abc").waitFor();
  write(db, "DELETE FROM tasks WHERE id = 1");
  await page.getByText("live bc").waitFor();
}

for (const manager of ["npm", "pnpm"]) {
  test(`Node and esbuild, with ${manager}`, () => {
    const program = `import { CamelCasePlugin, DummyDriver, Kysely, SqliteAdapter, SqliteQueryCompiler } from "kysely";
      import { fromKysely } from "livelite/kysely";
      import { open } from "livelite/node";
      const dialect = { createAdapter: () => new SqliteAdapter(), createDriver: () => new DummyDriver(), createQueryCompiler: () => new SqliteQueryCompiler() };
      const query = new Kysely({ dialect, plugins: [new CamelCasePlugin()] }).selectNoFrom((eb) => eb.lit(7).as("theAnswer"));
      open(":memory:").then(async (live) => console.log(JSON.stringify(await live.query(fromKysely(query)))));`;
    const cwd = project(
      `esbuild-${manager}`,
      manager,
      { esbuild: "0", kysely: "0.28", "drizzle-orm": "^1.0.0-rc" },
      { "main.mjs": program },
    );
    const outputs = ["main.mjs"];
    for (const [format, output] of [
      ["cjs", "out/main.cjs"],
      ["esm", "out/main.mjs"],
    ]) {
      run(
        cwd,
        "npx",
        "esbuild",
        "main.mjs",
        "--bundle",
        "--platform=node",
        "--log-level=error",
        `--format=${format}`,
        `--outfile=${output}`,
      );
      outputs.push(output);
    }
    for (const output of outputs)
      assert.equal(run(tmpdir(), "node", join(cwd, output)), '[{"theAnswer":7}]', output);
  });

  test(`Next.js with Turbopack, with ${manager}`, async (t) => {
    const db = database(t);
    const { url } = await serve(t, db, { flags: ["--allow-origin", "*"] });
    const cwd = project(
      `next-${manager}`,
      manager,
      { next: "16", ...PAGE },
      {
        "app/layout.jsx": "export default ({ children }) => <html><body>{children}</body></html>;",
        "app/page.jsx": `"use client";${LIST(url)}`,
        "app/count/route.js": `import { open } from "livelite/node";
        export const dynamic = "force-dynamic";
        export async function GET() {
          const live = await open(${JSON.stringify(db)});
          return Response.json(await live.query({ sql: "SELECT count(*) AS n FROM tasks" }).finally(() => live.close()));
        }`,
      },
    );
    assert.doesNotMatch(run(cwd, "sh", "-c", "npx next build --turbopack 2>&1"), /warning/i);
    const address = await host(
      t,
      cwd,
      "node_modules/next/dist/bin/next",
      "start",
      "-H",
      "127.0.0.1",
      "-p",
      "0",
    );
    assert.deepEqual(await (await fetch(`${address}/count`)).json(), [{ n: 3 }]);
    await isLive(t, address, db);
  });
}

for (const [vite, manager] of [
  ["6", "npm"],
  ["7", "pnpm"],
  ["8", "npm"],
]) {
  test(`the engine in the browser under Vite ${vite}, with no configuration`, async (t) => {
    const cwd = project(
      `vite-engine-${vite}`,
      manager,
      { vite },
      {
        "index.html": '<p></p><script type="module" src="/main.js"></script>',
        "main.js": `import { open } from "livelite/browser";
      open("app.db").then(async (live) => {
        await live.execute({ sql: "CREATE TABLE visits (id INTEGER PRIMARY KEY)" });
        live.subscribe({ sql: "SELECT count(*) AS n FROM visits" }, ([{ n }]) => (document.querySelector("p").textContent = n + " visit"));
        await live.execute({ sql: "INSERT INTO visits DEFAULT VALUES" });
      });`,
      },
    );
    run(cwd, "npx", "vite", "build");
    for (const mode of ["dev", "preview"]) {
      const page = await browse(t);
      await page.goto(
        await host(t, cwd, "node_modules/vite/bin/vite.js", mode, "--host", "127.0.0.1", "--port", "0"),
      );
      await page.getByText("1 visit").waitFor();
    }
  });
}

test("Vite, in development and built", async (t) => {
  const db = database(t);
  const { url } = await serve(t, db, { flags: ["--allow-origin", "*"] });
  const cwd = project(
    "vite",
    "pnpm",
    { vite: "8", ...PAGE },
    {
      "index.html": '<div></div><script type="module" src="/main.jsx"></script>',
      "list.jsx": LIST(url),
      "main.jsx": `import { createRoot } from "react-dom/client"; import List from "./list.jsx";
      createRoot(document.querySelector("div")).render(<List />);`,
    },
  );
  run(cwd, "npx", "vite", "build");
  assert.doesNotMatch(readdirSync(join(cwd, "dist/assets")).join(), /wasm|worker/);
  for (const mode of ["dev", "preview"]) {
    write(db, "REPLACE INTO tasks VALUES (1, 1, 'a')");
    await isLive(
      t,
      await host(t, cwd, "node_modules/vite/bin/vite.js", mode, "--host", "127.0.0.1", "--port", "0"),
      db,
    );
  }
});
