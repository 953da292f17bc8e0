/** The back end. It serves the page and signs for its users. Their rows and writes go straight to livelite. */

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { Hono } from "hono";
import { jwt, sign } from "hono/jwt";
import { signGrant } from "livelite/grant";
import { binary, open } from "livelite/node";

import { queries } from "./queries.js";

const { DATABASE = "tracker.db", PORT = "3000", LIVE_PORT = "3001" } = process.env;
const LOGIN_SECONDS = 30 * 24 * 3600;

/** A secret is kept in a file, so that the logins and grants of open pages outlast a restart. */
function secret(name: string): string {
  const path = `${DATABASE}.${name}-secret`;
  if (!existsSync(path)) writeFileSync(path, randomBytes(32).toString("hex"), { mode: 0o600 });
  return readFileSync(path, "utf8").trim();
}

async function createTables(): Promise<void> {
  appendFileSync(DATABASE, ""); // an empty file is an empty database
  const db = await open(DATABASE);
  await db.execute({ sql: readFileSync("schema.sql", "utf8") });
  db.close();
}

/** Resolves with livelite's address, which is the same at each start. */
function startLivelite(origin: string): Promise<string> {
  const flags = [
    ["--listen", `127.0.0.1:${LIVE_PORT}`],
    ["--allow-origin", origin],
    ["--config", "livelite.toml"],
    ["--allow-writes"],
  ];
  const child = spawn(binary(), ["serve", DATABASE, ...flags.flat()], {
    env: { ...process.env, LOGIN_SECRET, GRANT_SECRET },
  });
  child.on("close", (status) => process.exit(status));
  process.on("exit", () => child.kill());
  process.on("SIGTERM", () => child.kill());
  return new Promise((resolve) =>
    createInterface(child.stderr).on("line", (line) =>
      line.startsWith("listening on ") ? resolve(line.slice("listening on ".length)) : console.error(line),
    ),
  );
}

const [LOGIN_SECRET, GRANT_SECRET] = [secret("login"), secret("grant")];
await createTables();
const script = await build({ entryPoints: ["src/app.tsx"], bundle: true, format: "esm", write: false });
const app = new Hono<{ Variables: { jwtPayload: { sub: string } } }>();

app.get("/", (c) => c.html(readFileSync("index.html", "utf8")));
app.get("/app.js", (c) => c.body(script.outputFiles[0].text, 200, { "Content-Type": "text/javascript" }));
app.post("/sign-in", async (c) => {
  const user = (await c.req.text()).trim();
  if (user === "" || user.length > 40) return c.text("A name has 1 to 40 characters.", 400);
  const now = Math.floor(Date.now() / 1000);
  const token = await sign({ sub: user, iat: now, exp: now + LOGIN_SECONDS }, LOGIN_SECRET);
  return c.json({ user, token, liveUrl: await liveUrl });
});
app.post("/grants/:name{issues|comments}", jwt({ secret: LOGIN_SECRET, alg: "HS256" }), async (c) => {
  const [{ sub }, name] = [c.get("jwtPayload"), c.req.param("name") as keyof typeof queries];
  const query = queries[name](sub, await c.req.json<never>());
  return c.text(await signGrant(query, { secret: GRANT_SECRET, sub, typed: true }));
});

const liveUrl = new Promise<string>((resolve) =>
  serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) }, async ({ port }) => {
    resolve(await startLivelite(`http://127.0.0.1:${port}`));
    console.error(`listening on http://127.0.0.1:${port}`);
  }),
);
