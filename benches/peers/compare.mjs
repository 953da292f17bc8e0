// Runs each cell of the table in a process of its own, which has a minute to set up and measure.
import { spawnSync } from "node:child_process";

const COLUMNS = {
  rooms1: "rooms, N = 1",
  rooms100: "N = 100",
  rooms1000: "N = 1,000",
  wide: "wide",
  group: "group",
  subscribe: "subscribe",
};
const PEERS = { rindle: "@rindle/wasm", tanstack: "@tanstack/db", pglite: "PGlite" };

function measure(peer, workload) {
  const child = spawnSync("node", ["measure.mjs", peer, workload], {
    encoding: "utf8",
    timeout: 60_000,
    killSignal: "SIGKILL",
  });
  if (child.error?.code === "ETIMEDOUT") return Infinity;
  if (child.status !== 0) throw new Error(`${peer}, ${workload}: ${child.stderr}`);
  return Number(child.stdout);
}

const line = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const show = (ms) => (ms === Infinity ? "over a minute" : String(Number(ms.toPrecision(2))));
const workloads = Object.keys(COLUMNS);
const ours = workloads.map((workload) => JSON.parse(process.argv[2])[workload]);
line("ms", ...Object.values(COLUMNS));
line("---", ...workloads.map(() => "---"));
line("livelite", ...ours.map(show));
const theirs = Object.entries(PEERS).map(([peer, name]) => {
  const times = workloads.map((workload) => measure(peer, workload));
  line(name, ...times.map(show));
  return times;
});
line(
  "lead over the fastest",
  ...ours.map((ms, at) => `${(Math.min(...theirs.map((times) => times[at])) / ms).toFixed(1)} ×`),
);
