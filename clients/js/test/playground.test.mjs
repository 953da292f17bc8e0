// The playground in Chromium, as `browser/playground` serves it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";

import { browse, database } from "./support.mjs";

test("the playground runs the shop, and opens and gives back the visitor's own file", async (t) => {
  const server = spawn("node", ["scripts/playground.mjs"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  const page = await browse(t);
  page.on("pageerror", assert.fail);
  await page.goto(String(await once(server.stdout, "data")).trim());
  await page
    .locator(".card", { hasText: "Latest orders" })
    .getByRole("cell", { name: "65", exact: true })
    .waitFor();

  const input = page.getByLabel("SQLite file");
  await input.setInputFiles({
    name: "notes.txt",
    mimeType: "text/plain",
    buffer: Buffer.from("no database"),
  });
  await page.getByText("notes.txt: the file is not a SQLite database").waitFor();
  await input.setInputFiles(database(t));
  await page.getByLabel("Watch tasks").click();
  await page.getByLabel("Statements").fill("INSERT INTO tasks (title) VALUES ('from the page')");
  await page.getByText("Execute").click();
  await page.getByRole("cell", { name: "from the page" }).waitFor();

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  assert.equal(
    execFileSync("sqlite3", [await download.path(), "SELECT count(*) FROM tasks"], { encoding: "utf8" }),
    "4\n",
  );
});
