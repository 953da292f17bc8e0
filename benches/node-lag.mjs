// The lag from a commit through better-sqlite3 to the callback of `livelite/node`, beside 1,000 subscriptions.
// Run `cargo build --release`, and `npm ci && npm run build` in clients/js, and then `node benches/node-lag.mjs`.
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { open } from "../clients/js/dist/node.js";

const [ROOMS, COMMITS, TARGET_MS] = [1000, 1000, 2];
const Sqlite = createRequire(new URL("../clients/js/", import.meta.url))("better-sqlite3");
process.env.LIVELITE_BINARY ??= fileURLToPath(new URL("../target/release/livelite", import.meta.url));

const folder = mkdtempSync(join(tmpdir(), "livelite-"));
const app = new Sqlite(join(folder, "app.db"));
app.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
  CREATE TABLE messages (id INTEGER PRIMARY KEY, room INTEGER, body TEXT);
  CREATE INDEX by_room ON messages (room);
  WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
  INSERT INTO messages SELECT i, i % ${ROOMS}, 'hello' FROM n`);
const live = await open(app.name);
let heard;
for (let room = 0; room < ROOMS; room++) {
  const sql = "SELECT id, body FROM messages WHERE room = ? ORDER BY id DESC LIMIT 50";
  live.subscribe({ sql, params: [room] }, (rows) => heard?.([performance.now(), rows[0].id]));
}
await live.sync();

const [insert, lags] = [app.prepare("INSERT INTO messages (room, body) VALUES (?, 'hello')"), []];
for (let commit = 0; commit < COMMITS; commit++) {
  await sleep(5 + (commit % 7));
  const update = new Promise((resolve) => (heard = resolve));
  const [{ lastInsertRowid }, committed] = [insert.run(commit % ROOMS), performance.now()];
  const [arrived, id] = await update;
  if (id !== lastInsertRowid) throw new Error("a wrong row");
  lags.push(arrived - committed);
}
const [median, p99] = [0.5, 0.99].map((share) => lags.toSorted((a, b) => a - b)[share * COMMITS]);
const verdict = median <= TARGET_MS ? "met" : "MISSED";
console.log(`median ${median.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms; target ≤ ${TARGET_MS}: ${verdict}`);
live.close();
app.close();
rmSync(folder, { recursive: true });
