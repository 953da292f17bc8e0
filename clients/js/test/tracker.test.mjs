import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { SignJWT } from "jose";
import { chromium } from "playwright-core";

import { eventually, folder, freePort, launchOptions, start, write } from "./support.mjs";

const TRACKER = "../../examples/tracker";

async function type(page, placeholder, text) {
  const input = page.getByPlaceholder(placeholder);
  await input.fill(text);
  await page.keyboard.press("Enter");
  await eventually(async () => (await input.inputValue()) === "");
}

const visit = (page, name) => page.getByRole("link", { name, exact: true }).last().click();
const hasStatus = (page, text) =>
  eventually(async () => (await page.getByRole("status").textContent()) === text);
const titles = (page) => page.locator("li a").allTextContents();
const lists = (page, ...expected) => eventually(async () => String(await titles(page)) === String(expected));

/** The tracker on an empty file. `stop` is a `kill -9` of the back end. */
async function tracker(t) {
  const env = {
    DATABASE: join(folder(t), "tracker.db"),
    PORT: await freePort(),
    LIVE_PORT: await freePort(),
  };
  writeFileSync(env.DATABASE, "");
  let server;
  const restart = async () => (server = await start(t, `${TRACKER}/start`, [], env));
  const [{ url }, browser] = await Promise.all([restart(), chromium.launch(launchOptions())]);
  t.after(() => browser.close());
  const signIn = async (name, host = "127.0.0.1") => {
    const page = (await (await browser.newContext()).newPage()).on("pageerror", assert.fail);
    await page.goto(url.replace("127.0.0.1", host));
    await page.getByPlaceholder("Your name").fill(name);
    await page.keyboard.press("Enter");
    await page.getByText("Sample issue 500").waitFor();
    await page.evaluate("navigator.serviceWorker.ready");
    return page;
  };
  return { env, signIn, restart, stop: () => server.kill() };
}

test("the issue tracker is live and private, also at localhost, and each issue has an address", async (t) => {
  const { env, signIn } = await tracker(t);
  const [ann, bo] = [await signIn("ann"), await signIn("bo", "localhost")];
  await ann.getByPlaceholder("A new issue").fill("   ");
  await ann.keyboard.press("Enter");
  await ann.getByLabel("Private").check();
  await type(ann, "A new issue", "Secret plan");
  await ann.getByLabel("Private").uncheck();
  await type(ann, "A new issue", "Leaking tap");
  await bo.getByLabel("Status").selectOption("open");
  await visit(bo, "Leaking tap");
  assert.equal(await bo.getByText("Secret plan").count(), 0);
  assert.equal(String(execFileSync("sqlite3", [env.DATABASE, "SELECT count(*) FROM issues"])), "502\n");

  await type(bo, "A comment", "On it");
  await ann.getByText("comments: 1").waitFor();
  await ann.goto(bo.url().replace("localhost", "127.0.0.1"));
  await ann.reload();
  await ann.getByText("bo: On it").waitFor();
  await bo.getByPlaceholder("A comment").fill("Still typing");
  await ann.getByText("Close the issue").click();
  await bo.getByRole("heading", { name: "Leaking tap closed" }).waitFor();
  assert.equal(await bo.locator(":focus").inputValue(), "Still typing");
});

test("with the server killed, a reload shows every issue, a search and the pending comments", async (t) => {
  const { env, signIn, stop, restart } = await tracker(t);
  const [ann, bo] = [await signIn("ann"), await signIn("bo")];
  await stop();
  await hasStatus(bo, "Offline. ");
  await type(ann, "A new issue", "Printer catches fire");
  await visit(bo, "Sample issue 500");
  for (const text of ["First", "Second"]) await type(bo, "A comment", text);
  await visit(bo, "Issues");
  await visit(bo, "Sample issue 500");
  await bo.getByText("bo: First pending").waitFor();
  await bo.reload();
  await bo.getByText("bo: Second pending").waitFor();
  await hasStatus(bo, "Offline. Pending changes: 2");
  await ann.reload();
  await eventually(async () => (await ann.mouse.wheel(0, 50_000), (await titles(ann)).length === 501));
  await ann.getByPlaceholder("Search").fill("printer fire");
  await lists(ann, "Printer catches fire");

  write(env.DATABASE, "UPDATE issues SET is_closed = 1 WHERE id = 500");
  await restart();
  for (const page of [ann, bo]) await hasStatus(page, "");
  const refusal = (text) => `“${text}” was not saved to Sample issue 500. The issue is closed. Dismiss`;
  await bo.reload();
  await bo.getByRole("alert").getByRole("link").nth(1).waitFor();
  assert.deepEqual(await bo.getByRole("alert").allTextContents(), ["First", "Second"].map(refusal));
  assert.equal(await bo.getByText("bo: First").count(), 0);
  await bo.getByText("Dismiss").first().click();
  await bo.getByText("“First”").waitFor({ state: "detached" });
  await visit(bo, "Issues");
  await bo.getByText("Printer catches fire").waitFor();
});

test("an expired login says so and loses nothing, and signing out asks first", async (t) => {
  const { env, signIn, stop } = await tracker(t);
  const page = await signIn("ann");
  const secret = readFileSync(`${env.DATABASE}.login-secret`);
  const token = await new SignJWT({ sub: "ann", exp: 1 }).setProtectedHeader({ alg: "HS256" }).sign(secret);
  await page.evaluate(
    (token) => (localStorage.login = JSON.stringify({ ...JSON.parse(localStorage.login), token })),
    token,
  );
  await page.reload();
  await page.getByText("Your login has expired.").waitFor();
  await type(page, "A new issue", "Meanwhile");
  await hasStatus(page, "Pending changes: 1");
  await Promise.all([page.waitForEvent("load"), page.getByText("Sign in again").click()]);
  await page.getByText("Meanwhile").waitFor();
  await hasStatus(page, "");
  const newIssue = page.getByPlaceholder("A new issue");
  assert.deepEqual([await page.getByText("Meanwhile").count(), await newIssue.inputValue()], [1, ""]);

  const signOut = async (answer) => {
    const asked = page.waitForEvent("dialog").then((dialog) => dialog[answer]());
    await Promise.all([asked, page.getByText("Sign out").click()]);
  };
  await newIssue.fill("A draft");
  await signOut("dismiss");
  await newIssue.clear();
  await stop();
  const other = await page.context().newPage();
  await other.goto(page.url());
  await hasStatus(other, "Offline. ");
  await type(other, "A new issue", "From a closed tab");
  await other.close();
  await hasStatus(page, "Offline. Pending changes: 1");
  await signOut("accept");
  await page.getByPlaceholder("Your name").waitFor();
  assert.equal(await page.evaluate("localStorage.length"), 0);
});

test("the list can be searched and filtered, and a refusal has words for people", async (t) => {
  const { env, signIn } = await tracker(t);
  const page = await signIn("ann");
  assert.equal((await titles(page)).length, 50);
  write(
    env.DATABASE,
    `INSERT INTO issues VALUES (0, 'Über "alles"', 'x', 0, 1, 0), (-1, 'Übermorgen', 'x', 0, 0, 0)`,
  );
  await page.getByPlaceholder("Search").fill('"über');
  await lists(page, 'Über "alles"', "Übermorgen");
  await page.getByLabel("Status").selectOption("closed");
  await lists(page, 'Über "alles"');
  write(
    env.DATABASE,
    "UPDATE issues SET is_closed = NOT is_closed; UPDATE issues SET title = 'über 7' WHERE id = 7",
  );
  await lists(page, "über 7", "Übermorgen");

  write(
    env.DATABASE,
    "CREATE TRIGGER broken BEFORE INSERT ON issues BEGIN SELECT RAISE(ABORT, 'E4711'); END",
  );
  await type(page, "A new issue", "Kept");
  await page.getByText("“Kept” was not saved. The server could not take it.").waitFor();

  const [file, types] = [
    `${TRACKER}/src/livelite.d.ts`,
    (DATABASE) =>
      execFileSync("npm", ["run", "types"], {
        cwd: TRACKER,
        env: { ...process.env, DATABASE },
        stdio: "pipe",
      }),
  ];
  const committed = readFileSync(file, "utf8");
  assert.throws(() => types(`${env.DATABASE}.missing`));
  assert.equal(readFileSync(file, "utf8"), committed);
  types(env.DATABASE);
  assert.equal(readFileSync(file, "utf8"), committed);
});
