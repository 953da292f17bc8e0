import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { FILLS, TABLE, launch, untilItWorks } from "../servers.mjs";

const CONFIG = `shapes.lists = "SELECT * FROM items WHERE list >= :from AND list < :to"
writes.stamp = { sql = "UPDATE items SET ts = :ts WHERE id = :id", local = true }`;

export const files = ["livelite-worker.js", "livelite.wasm"].map(
  (name) => `../../../clients/js/dist/browser/${name}`,
);

export async function start(folder, _app, origin) {
  const [db, config, url] = [join(folder, "app.db"), join(folder, "livelite.toml"), "http://127.0.0.1:7070"];
  execFileSync("sqlite3", [db], { input: TABLE + FILLS.join(";\n") });
  writeFileSync(config, CONFIG);
  const flags = ["--allow-writes", "--config", config, "--allow-origin", origin];
  const server = launch(process.env.LIVELITE_BINARY, ["serve", db, ...flags], {
    env: { LIVELITE_TOKEN: "sesame" },
  });
  await untilItWorks(() => fetch(`${url}/healthz`));
  return { ...server, config: { url, token: "sesame" } };
}
