import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { test } from "node:test";

import { browse, database, serve, write } from "./support.mjs";

test("the console offers every tenant, and names the one that it writes to", async (t) => {
  const db = database(t);
  const at = (name) => db.replace("test.db", `${name}.db`);
  copyFileSync(db, at("bolt"));
  write(at("bolt"), "CREATE TABLE only_bolts (size)");
  const { url } = await serve(t, at("{tenant}"), { env: { LIVELITE_TOKEN: "sesame" } });
  const page = await browse(t);
  page.on("pageerror", assert.fail);
  await page.goto(url);
  await page.locator("#sign-in input").fill("sesame");
  await page.keyboard.press("Enter");
  await page.getByText("These tenants have a file").waitFor();
  assert.deepEqual(await page.getByRole("listitem").allTextContents(), ["bolt", "test"]);
  const goTo = page.getByLabel("Go to a tenant");
  const choose = async (name) => (await goTo.fill(name), page.keyboard.press("Enter"));
  await choose("bolt");
  await page.getByText("only_bolts").waitFor();
  await goTo.fill("test");
  await page.getByLabel("Statements").fill("INSERT INTO only_bolts VALUES (7)");
  assert.doesNotMatch((await page.textContent("#database")) + (await goTo.inputValue()), /test/);
  await page.locator("form", { hasText: "Write to bolt" }).getByText("Execute").click();
  await page.getByText("1 row changed").waitFor();
  await choose("nobody");
  await page.getByText("there is no such tenant").waitFor();
  await choose("test");
  await page.locator("#schema").getByText("tasks").waitFor();
  assert.deepEqual([await page.getByText("only_bolts").count(), await page.title()], [0, "test · livelite"]);
  await page.goto(url);
  await page.getByText("test open").waitFor();
  await page.getByRole("link", { name: "bolt" }).click();
  await page.getByText("only_bolts").waitFor();
});
