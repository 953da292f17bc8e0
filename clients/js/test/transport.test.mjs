import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connectOver } from "../dist/index.js";
import { binary, database, eventually } from "./support.mjs";

test("a transport of the application's own keeps the order of slow sends, and is opened again", async (t) => {
  const [db, children] = [database(t), []];
  const live = connectOver(({ message, close }) => {
    const child = spawn(binary, ["serve", db, "--stdio"]).on("close", close);
    createInterface(child.stdout).on("line", message);
    children.push(child);
    const send = (text) => sleep(text.includes("first") ? 30 : 0).then(() => child.stdin.write(`${text}\n`));
    return { send, close: () => child.kill() };
  });
  t.after(() => live.close());
  const titles = live.subscribe({ sql: "SELECT title FROM tasks WHERE id > 3 ORDER BY id", arrays: true });
  const add = (title) => live.execute({ sql: "INSERT INTO tasks (title) VALUES (?)", params: [title] });
  await Promise.all(["first", "second"].map(add));

  children[0].kill("SIGKILL");
  await eventually(() => children.length === 2 && live.state === "open");
  await add("third");
  await live.sync();
  assert.deepEqual(titles.state.rows.flat(), ["first", "second", "third"]);
});
