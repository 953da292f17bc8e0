/** The back end. It serves the page and signs its users' tokens. Their rows and writes go straight to livelite. */

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { serve } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { build } from "esbuild";
import { Hono } from "hono";
import { sign } from "hono/jwt";
import { binary, open } from "livelite/node";

const { DATABASE = "tracker.db", PORT = "3000", LIVE_PORT = "3001" } = process.env;
const LOGIN_SECONDS = 30 * 24 * 3600;
/** Runs a command until its input closes, which happens however this process ends. */
const WHILE_WE_LIVE = 'exec 3<&0; (cat <&3; kill $$) >/dev/null 2>&1 & exec "$@"';

// The secret is kept in a file, so that logins outlast a restart.
const secretFile = `${DATABASE}.login-secret`;
if (!existsSync(secretFile)) writeFileSync(secretFile, randomBytes(32).toString("hex"), { mode: 0o600 });
const LOGIN_SECRET = readFileSync(secretFile, "utf8").trim();

appendFileSync(DATABASE, ""); // an empty file is an empty database
const db = await open(DATABASE);
await db.execute({ sql: readFileSync("schema.sql", "utf8") });
db.close();

const flags = ["--listen", `127.0.0.1:${LIVE_PORT}`, "--config", "livelite.toml", "--allow-writes"];
const origins = ["127.0.0.1", "localhost"].map((host) => `--allow-origin=http://${host}:${PORT}`);
const livelite = spawn("sh", ["-c", WHILE_WE_LIVE, "sh", binary(), "serve", DATABASE, ...flags, ...origins], {
  env: { ...process.env, LOGIN_SECRET },
}).on("close", (status) => process.exit(status));
const url = await new Promise<string>((resolve) =>
  createInterface(livelite.stderr).on("line", (line) =>
    line.startsWith("listening on ") ? resolve(line.slice("listening on ".length)) : console.error(line),
  ),
);

const script = await build({ entryPoints: ["src/app.tsx"], bundle: true, format: "esm", write: false });
const app = new Hono()
  .get("/", serveStatic({ path: "index.html" }))
  .get("/offline.js", serveStatic({ path: "offline.js" }))
  .get("/app.js", (c) => c.body(script.outputFiles[0].text, 200, { "Content-Type": "text/javascript" }))
  .get(
    "/:name{livelite-worker.js|livelite.wasm}",
    serveStatic({ root: "node_modules/livelite/dist/browser" }),
  )
  .post("/sign-in", async (c) => {
    const [user, iat] = [(await c.req.text()).trim(), Math.floor(Date.now() / 1000)];
    if (user === "" || user.length > 40) return c.text("A name has 1 to 40 characters.", 400);
    return c.json({
      user,
      url,
      token: await sign({ sub: user, iat, exp: iat + LOGIN_SECONDS }, LOGIN_SECRET),
    });
  });
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) }, () =>
  console.error(`listening on http://127.0.0.1:${PORT}`),
);
