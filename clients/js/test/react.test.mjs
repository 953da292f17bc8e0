import assert from "node:assert/strict";
import { test } from "node:test";

import { build } from "esbuild";
import { createElement } from "react";
import { renderToString } from "react-dom/server";

import { useLiveQuery } from "../dist/react.js";
import { TASKS, browse, database, serve, write } from "./support.mjs";

/** Runs `List` in Chromium. Each text that it renders is added to `renders`. */
async function render(t, db, component, html = "") {
  const { url } = await serve(t, db);
  const contents = `
    import { StrictMode, createElement as h } from "react";
    import { createRoot, hydrateRoot } from "react-dom/client";
    import { connect } from "./dist/index.js";
    import { LiveliteProvider, useInfiniteLiveQuery, useLiveQuery } from "./dist/react.js";
    const [client, element] = [connect(location.origin), document.body.appendChild(document.createElement("p"))];
    const note = (text) => (renders.at(-1) !== text && renders.push(text), text);
    const titles = (rows) => rows.map((row) => row.title).join("");
    ${component}
    const tree = (props) => h(StrictMode, {}, h(LiveliteProvider, { client }, h(List, props)));
    element.innerHTML = ${JSON.stringify(html)};
    window.renders = [];
    const root = element.innerHTML ? hydrateRoot(element, tree({ list: 1 })) : createRoot(element);
    window.show = (props) => root.render(tree(props));`;
  const bundle = await build({ stdin: { contents, resolveDir: process.cwd() }, bundle: true, write: false });
  const page = await browse(t);
  page.on("pageerror", (error) => assert.fail(error));
  await page.goto(`${url}/healthz`);
  await page.evaluate(bundle.outputFiles[0].text);
  return page;
}

test("rows from the server hydrate, and old rows stay while new parameters load", async (t) => {
  function List({ list }) {
    const spec = { sql: "SELECT title FROM tasks WHERE list = ?", params: [list] };
    const { rows, status } = useLiveQuery(spec, { initialRows: [{ title: "x" }], keepPreviousRows: true });
    return (globalThis.renders ? note : String)(`${status} ${rows.map((row) => row.title).join("")}`); // eslint-disable-line no-undef
  }
  const page = await render(t, database(t), List, renderToString(createElement(List, { list: 1 })));
  await page.getByText("live ab").waitFor();
  await page.evaluate("show({ list: 2 })");
  await page.getByText("live c").waitFor();
  assert.deepEqual(await page.evaluate("renders"), ["loading x", "live ab", "loading ab", "live c"]);
});

test("an infinite list grows by pages, stays live, and starts over for another list", async (t) => {
  const db = database(t, `${TASKS}; INSERT INTO tasks VALUES (4, 1, 'd'), (5, 1, 'e'), (6, 1, 'f')`);
  const page = await render(
    t,
    db,
    `function List({ list }) {
      const sql = "SELECT id, title FROM tasks WHERE list = ? ORDER BY id LIMIT ?";
      const { rows, status, hasMore, loadMore } = useInfiniteLiveQuery((n) => ({ sql, params: [list, n] }), { pageSize: 2 });
      window.more = loadMore;
      return note(status + " " + titles(rows) + (hasMore ? "…" : "."));
    }`,
  );
  for (const [step, shown] of [
    [() => page.evaluate("show({ list: 1 })"), "live ab…"],
    [() => page.evaluate("more(), more()"), "live abde…"],
    [() => write(db, "DELETE FROM tasks WHERE id = 1"), "live bdef."],
    [() => page.evaluate("more(), show({ list: 2 })"), "live c."],
  ]) {
    await step();
    await page.getByText(shown).waitFor();
  }
  const expected = "loading .|live ab…|loading ab…|live abde…|live bdef.|loading .|live c.";
  assert.equal((await page.evaluate("renders")).join("|"), expected);
});
