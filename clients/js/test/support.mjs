// The real server and a real browser. LIVELITE and CHROMIUM name the programs, where they are elsewhere.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect as dial, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import Sqlite from "better-sqlite3";
import { build } from "esbuild";
import { chromium } from "playwright-core";

export const binary =
  process.env.LIVELITE ?? fileURLToPath(new URL("../../../target/debug/livelite", import.meta.url));
process.env.LIVELITE_BINARY = binary;
export const TASKS =
  "CREATE TABLE tasks (id INTEGER PRIMARY KEY, list INTEGER, title TEXT); INSERT INTO tasks VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'c')";

export function folder(t) {
  const path = mkdtempSync(join(tmpdir(), "livelite-"));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

export function write(db, sql) {
  execFileSync(binary, ["serve", db, "--stdio"], {
    input: JSON.stringify({ type: "execute", id: "w", sql }),
  });
}

export function database(t, schema = TASKS) {
  const db = join(folder(t), "test.db");
  writeFileSync(db, "");
  write(db, schema);
  return db;
}

/** A file in WAL mode, and the application's own connection to it. */
export function application(t, schema = TASKS) {
  const path = join(folder(t), "app.db");
  const sqlite = new Sqlite(path);
  t.after(() => sqlite.close());
  sqlite.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; ${schema}`);
  return { path, sqlite };
}

export async function start(t, program, args, env = {}) {
  const child = spawn(program, args, {
    stdio: ["ignore", "ignore", "pipe"],
    env: { ...process.env, ...env },
  });
  const exited = once(child, "exit");
  const kill = (signal = "SIGKILL") => (child.kill(signal), exited);
  t.after(() => kill("SIGTERM"));
  for await (const line of createInterface(child.stderr)) {
    if (line.startsWith("listening on ")) return { url: line.slice(13), kill };
  }
  throw new Error("the server did not start");
}

export function serve(
  t,
  db,
  { at = "127.0.0.1:0", flags = ["--allow-writes", "--remember-writes", "off"], env } = {},
) {
  return start(
    t,
    binary,
    ["serve", db, "--listen", at.replace("http://", ""), "--allow-unauthenticated", ...flags],
    env,
  );
}

export async function eventually(holds, most = 3000) {
  for (let tries = 0; !(await holds()); tries++) {
    if (tries > most) throw new Error(`it never came true: ${holds}`);
    await sleep(10);
  }
}

export function launchOptions() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return { executablePath, args: ["--disable-background-networking", "--disable-component-update"] };
}

export async function browse(t, options = {}) {
  const browser = await chromium.launch(launchOptions());
  t.after(() => browser.close());
  return browser.newPage(options);
}

/** The same numbers for the same seed, each below what is asked. */
export function dice(seed) {
  return (below) => ((seed = (Math.imul(seed, 1103515245) + 12345) >>> 0) % 65521) % below;
}

/** Stands between a client and the server at `url`. `pass(bytes, isUp)` may wait, change the bytes, or give nothing to cut the connection. */
export async function proxy(t, url, pass = (bytes) => bytes) {
  const sockets = new Set();
  const between = { pass, cut: () => sockets.forEach((socket) => socket.destroy()) };
  const server = createServer({ noDelay: true }, (near) => {
    const far = dial({ port: new URL(url).port, host: "127.0.0.1", noDelay: true });
    const relay = async (from, to) => {
      sockets.add(from);
      try {
        for await (const bytes of from) {
          const passed = await between.pass(bytes, from === near);
          if (!passed) break;
          to.write(passed);
        }
      } catch {
        // The other end has gone.
      }
      sockets.delete(from);
      to.end();
    };
    for (const socket of [near, far]) socket.on("error", () => {});
    void Promise.all([relay(near, far), relay(far, near)]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => (between.cut(), server.close()));
  return Object.assign(between, { url: `http://127.0.0.1:${server.address().port}` });
}

/** A module's text as one script for a page. */
export async function bundle(contents) {
  const built = await build({ stdin: { contents, resolveDir: process.cwd() }, bundle: true, write: false });
  return built.outputFiles[0].text;
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  server.close();
  return port;
}
