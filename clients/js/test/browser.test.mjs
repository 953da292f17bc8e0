import assert from "node:assert/strict";
import { test } from "node:test";

import { build } from "esbuild";

import { TASKS, binary, browse, database, eventually, serve, start, write } from "./support.mjs";

test("the console asks for the token, works by keyboard, copes with 50,000 rows, and shows markup as text", async (t) => {
  const many =
    "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) INSERT INTO tasks SELECT i, 3, 't' || i FROM n";
  const { url } = await serve(t, database(t, `${TASKS}; ${many}`), { env: { LIVELITE_TOKEN: "sesame" } });
  const page = await browse(t);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(url);
  await page.getByLabel("Token").fill("sesame");
  await page.keyboard.press("Enter");
  await page.getByLabel("SQL", { exact: true }).fill("SELECT * FROM tasks ORDER BY id");
  await page.keyboard.press("Control+Enter");
  await page.getByText("50,000 rows").waitFor();
  assert.ok((await page.locator(".line").count()) < 40);

  await page.getByLabel("Statements").fill("UPDATE tasks SET title = '<img src=x>' WHERE id = 2");
  await page.keyboard.press("Control+Enter");
  await page.getByRole("cell", { name: "<img src=x>" }).waitFor();
  await page.locator(".grid").press("End");
  await page.getByRole("cell", { name: "t50000" }).waitFor();
  assert.deepEqual(
    [await page.locator("img").count(), await page.locator(".strategy").textContent(), problems],
    [0, "rows", []],
  );
});

test("the demo opens with live queries", async (t) => {
  const { url } = await start(t, binary, ["demo", "--listen", "127.0.0.1:0"]);
  const page = await browse(t);
  await page.goto(url);
  await eventually(async () => (await page.locator(".card[data-status=live]").count()) === 3);
  const before = await page.locator(".grid").first().textContent();
  await eventually(async () => (await page.locator(".grid").first().textContent()) !== before);
});

test("useLiveQuery holds one subscription under StrictMode, and EventSource works", async (t) => {
  const db = database(t);
  const { url } = await serve(t, db);
  const contents = `
    import { StrictMode, createElement as h } from "react";
    import { createRoot } from "react-dom/client";
    import { connect } from "./dist/index.js";
    import { LiveliteProvider, useLiveQuery } from "./dist/react.js";
    const [client, root] = [connect(location.origin), createRoot(document.body.appendChild(document.createElement("p")))];
    function List({ list }) {
      const { rows, status } = useLiveQuery({ sql: "SELECT title FROM tasks WHERE list = ?", params: [list] });
      return status + " " + rows.map((row) => row.title).join("");
    }
    window.show = (list) => root.render(h(StrictMode, {}, h(LiveliteProvider, { client }, list ? h(List, { list }) : null)));`;
  const bundle = await build({ stdin: { contents, resolveDir: process.cwd() }, bundle: true, write: false });
  const page = await browse(t);
  await page.goto(`${url}/healthz`);
  await page.evaluate(bundle.outputFiles[0].text);
  const subscriptions = async () =>
    (await (await fetch(`${url}/v1/subscriptions`)).json()).subscriptions.map((one) => one.id).join();
  await page.evaluate("show(1)");
  await page.getByText("live ab").waitFor();
  write(db, "DELETE FROM tasks WHERE id = 1");
  await page.getByText("live b").waitFor();
  assert.equal(await subscriptions(), "1");
  await page.evaluate("show(2)");
  await page.getByText("live c").waitFor();
  await page.evaluate("show(0)");
  await eventually(async () => (await subscriptions()) === "");

  const first = () =>
    new Promise((resolve) =>
      new EventSource("/v1/subscribe?sql=SELECT 7").addEventListener("snapshot", (event) =>
        resolve(event.data),
      ),
    );
  assert.deepEqual(JSON.parse(await page.evaluate(first)).rows, [[7]]);
});
