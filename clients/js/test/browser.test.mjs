import assert from "node:assert/strict";
import { test } from "node:test";

import { build } from "esbuild";

import { browse, database, eventually, serve, write } from "./support.mjs";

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
