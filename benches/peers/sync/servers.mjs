// What the servers have in common: their table, and how their processes are started and weighed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const TABLE = `CREATE TABLE items (id INTEGER PRIMARY KEY, list INTEGER NOT NULL, ts DOUBLE PRECISION NOT NULL, body TEXT NOT NULL);
  CREATE INDEX items_by_list ON items (list, id);`;
/** A thousand lists of a thousand rows, in statements of five lists each. */
export const FILLS = Array.from(
  { length: 200 },
  (
    _,
    part,
  ) => `WITH RECURSIVE n (i) AS (SELECT ${part * 5000} UNION ALL SELECT i + 1 FROM n WHERE i < ${part * 5000 + 4999})
    INSERT INTO items SELECT i, i / 1000, 0, 'the text of item number ' || i FROM n`,
);

/** A program with all that it starts. */
export function launch(program, args, options = {}) {
  const stdio = ["ignore", ...Array(2).fill(process.env.VERBOSE ? "inherit" : "ignore")];
  const child = spawn(program, args, { stdio, ...options, env: { ...process.env, ...options.env } });
  const closed = once(child, "exit");
  return { mebibytes: () => weigh(child.pid), stop: () => (child.kill("SIGINT"), closed) };
}

/** The proportional set size of a process and its descendants. */
function weigh(pid) {
  const own = /^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0;
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return children.reduce((sum, child) => sum + weigh(child), own / 1024);
}

/** Tries for two minutes. */
export async function untilItWorks(work) {
  for (let tries = 0; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (tries === 600) throw error;
      await sleep(200);
    }
  }
}
