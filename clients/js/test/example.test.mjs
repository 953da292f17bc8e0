import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { database, serve } from "./support.mjs";

test("the chat example shows a room to its members, and takes it back when they leave", async (t) => {
  const db = database(t, readFileSync("../../examples/chat/schema.sql", "utf8").replace(/^PRAGMA.*/, ""));
  const env = { ...process.env, CHAT_SECRET: "s".repeat(32) };
  const { url } = await serve(t, db, {
    flags: ["--allow-writes", "--config", "../../examples/chat/livelite.toml"],
    env,
  });
  const chat = (name, input) =>
    execFileSync("node", ["../../examples/chat/chat.mjs", name, url], { env, input, encoding: "utf8" });
  chat("ann", "hello\n");
  assert.equal(
    chat("bo", "hi\n/leave\nunheard\n"),
    "#lobby\nann: hello\n#lobby\nann: hello\nbo: hi\n#lobby\n",
  );
});
