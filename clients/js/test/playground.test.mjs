// The playground in Chromium, as `browser/playground` serves it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { TASKS, database, eventually, launchOptions } from "./support.mjs";

const NO_DATABASE = { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("no database") };

/** Returns what opens a tab. A tab answers each question with `agrees`, and lists the questions in `asked`. */
async function playground(t, options) {
  const server = spawn("node", ["scripts/playground.mjs"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  const url = String(await once(server.stdout, "data")).trim();
  const browser = await chromium.launch(launchOptions());
  t.after(() => browser.close());
  const context = await browser.newContext(options);
  return async (hash = "") => {
    const page = Object.assign(await context.newPage(), { asked: [], agrees: true });
    page.on("pageerror", assert.fail);
    page.on("request", (request) => assert.ok(request.method() === "GET" && request.url().includes(url)));
    page.on(
      "dialog",
      (dialog) => (page.asked.push(dialog.message()), dialog[page.agrees ? "accept" : "dismiss"]()),
    );
    await page.goto(url + hash);
    await page.getByText("connected").waitFor();
    return page;
  };
}

async function execute(page, sql) {
  await page.getByLabel("Statements").fill(sql);
  await page.getByText("Execute").click();
  await page.getByText("changed at").waitFor();
}

const cell = (page, name) => page.getByRole("cell", { name, exact: true }).first();
const isTrading = async (page) => {
  const orders = () =>
    page.locator(".card", { hasText: "Latest orders" }).getByRole("cell").first().textContent();
  const before = await orders();
  await eventually(async () => Number(await orders()) > Number(before));
};

test("tabs share the shop, a reload keeps it, and it can be reset", async (t) => {
  const visit = await playground(t);
  const [first, second] = [await visit(), await visit()];
  await first.getByText("Everything stays in this browser").waitFor();
  await execute(first, "UPDATE products SET name = 'Renamed'");
  await cell(second, "Renamed").waitFor();
  await first.close();
  await isTrading(second);
  await second.reload();
  await cell(second, "Renamed").waitFor();

  await execute(second, "DROP TABLE orders");
  await second.getByText("The shop takes no orders now").waitFor();
  await second.getByText("Reset the shop").click();
  await second.getByText("The shop takes no orders now").waitFor({ state: "hidden" });
  await isTrading(second);
  assert.deepEqual(
    [second.asked.length, await second.getByRole("cell", { name: "Renamed" }).count()],
    [1, 0],
  );
});

test("the visitor's file is kept apart from the shop, and is not replaced without asking", async (t) => {
  const visit = await playground(t);
  const page = await visit();
  const input = page.getByLabel("SQLite file");
  await input.setInputFiles(database(t));
  await page.getByLabel("Watch tasks").click();
  await page.getByText("Write to test.db").waitFor();
  await execute(page, "INSERT INTO tasks (title) VALUES ('from the page')");
  const other = await visit("#file");
  await cell(other, "from the page").waitFor();
  await page.goBack();
  await isTrading(page);
  await page.getByText("Go to test.db").click();
  await cell(page, "from the page").waitFor();

  page.agrees = false;
  await input.setInputFiles(database(t, "CREATE TABLE second (x)"));
  await eventually(() => page.asked.length === 1);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  assert.equal(String(execFileSync("sqlite3", [await download.path(), "SELECT count(*) FROM tasks"])), "4\n");
  page.agrees = true;
  await input.setInputFiles(database(t, "CREATE TABLE second (x)"));
  await Promise.all([page, other].map((tab) => tab.getByLabel("Watch second").waitFor()));

  await page.getByText("Remove the file").click();
  await Promise.all([page, other].map((tab) => tab.getByText("Write to the shop").waitFor()));
  assert.equal(await page.getByText("Go to test.db").count(), 0);
});

test("a refused file leaves the shop running and named, also on a phone, and a large file shows progress", async (t) => {
  const page = await (await playground(t, { viewport: { width: 320, height: 640 } }))();
  await page.getByLabel("SQLite file").setInputFiles(NO_DATABASE);
  const error = page.getByText("notes.txt has not been opened: the file is not a SQLite database");
  assert.ok((await error.boundingBox()).width > 200);
  const { x, width } = await page.getByText("Download").boundingBox();
  assert.deepEqual(
    [x + width <= 320, await page.evaluate("document.documentElement.scrollWidth")],
    [true, 320],
  );
  assert.equal(await page.textContent("#database"), "the shop");
  await isTrading(page);

  const steps = [];
  await page.exposeFunction("note", (step) => steps.push(step));
  await page
    .locator("#playground [role=status]")
    .evaluate((bar) =>
      new MutationObserver(() => window.note(bar.textContent)).observe(bar, { childList: true }),
    );
  await page
    .getByLabel("SQLite file")
    .setInputFiles(database(t, `${TASKS}; CREATE TABLE big AS SELECT zeroblob(30e6)`));
  await page.getByLabel("Watch big").waitFor();
  assert.match(steps.join(" "), /^Reading test.db \(30.* MB\).*Checking and storing/);
});
