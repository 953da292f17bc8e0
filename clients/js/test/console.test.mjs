import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "../dist/index.js";
import { TASKS, application, binary, browse, eventually, serve, start, write } from "./support.mjs";

const MANY =
  "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) INSERT INTO tasks SELECT i, 3, 't' || i FROM n";

async function visit(t, schema = TASKS, options = {}) {
  const { path, sqlite } = application(t, schema);
  const server = await serve(t, path, options);
  const page = await browse(t, { permissions: ["clipboard-read", "clipboard-write"] });
  page.on("pageerror", (error) => assert.fail(error));
  await page.goto(server.url);
  const run = async (sql, params = "") => {
    await page.getByLabel("SQL", { exact: true }).last().fill(sql);
    await page.getByLabel("Parameters", { exact: true }).last().fill(params);
    await page.keyboard.press("Enter");
  };
  const cells = () =>
    page
      .locator(".card [role=cell]")
      .evaluateAll((all) => all.map((cell) => `${cell.className} ${cell.textContent}`));
  const shows = (...expected) => eventually(async () => String(await cells()) === String(expected));
  return { path, sqlite, server, page, run, shows };
}

test("parameters reach SQLite exactly, and survive a reload with their query", async (t) => {
  const { page, run, shows } = await visit(t);
  await run("SELECT ?, ?, ?, ?, ?, ?", `9007199254740993, 60000.0, 'it''s, 7', "a\\"b", NULL, x'00FF'`);
  const typed = [
    "integer 9007199254740993",
    "real 60000.0",
    "text it's, 7",
    'text a"b',
    "null NULL",
    "blob x'00ff'",
  ];
  await shows(...typed);
  await page.getByText("New query").click();
  for (const [params, problem] of [
    ["99999999999999999999", "not a 64-bit integer"],
    ["1 2", "Expected ,"],
    ["'open", "Cannot read '"],
  ]) {
    await run("SELECT ?", params);
    await page.getByText(problem).waitFor();
  }
  await run("SELECT :a, :b", `{"a": -1e3, b: {"$int": "7"}}`);
  await page.getByLabel("Statements").fill("DELETE FROM tasks");
  await page.reload();
  await shows(...typed, "real -1000.0", "integer 7");
  assert.equal(await page.getByLabel("Statements").inputValue(), "DELETE FROM tasks");
  await page.getByLabel("Close this query").first().click();
  await page.reload();
  await shows("real -1000.0", "integer 7");
});

test("a write happens once, in sight, and never later", async (t) => {
  const { page, path, sqlite, server } = await visit(t);
  const [execute, total] = [
    page.getByText("Execute"),
    () => sqlite.prepare("SELECT count(*) FROM tasks").pluck().get(),
  ];
  await page.getByLabel("Statements").fill("INSERT INTO tasks (title) VALUES ('new') RETURNING id * 100.0");
  await execute.dblclick({ delay: 100 });
  await page.getByRole("cell", { name: "400.0" }).waitFor();

  sqlite.exec("BEGIN IMMEDIATE");
  await execute.click();
  await page.getByText("Running…").waitFor();
  await page.keyboard.press("Control+Enter");
  sqlite.exec("COMMIT");
  await page.getByRole("cell", { name: "500.0" }).waitFor();

  await server.kill();
  await page.getByText("cannot reach the server").waitFor();
  await execute.click();
  await page.getByText("Not sent").waitFor();
  const again = await serve(t, path, { at: server.url });
  await page.getByText("The connection is back now").waitFor();
  await again.kill("SIGTERM");
  await serve(t, path, { at: server.url, flags: [] });
  await page.getByText("read-only. To write from here, start it with --allow-writes").waitFor();
  assert.equal(total(), 5);
});

test("values show their kind, can be read whole, and are copied as rows in order", async (t) => {
  const { page, sqlite, run, shows } = await visit(
    t,
    "CREATE TABLE t (id INTEGER PRIMARY KEY, x); INSERT INTO t VALUES (1, NULL)",
  );
  await run("SELECT x FROM t");
  await shows("null NULL");
  const long = `<img src=x>\n${"é".repeat(400)}`;
  for (const [value, shown] of [
    ["'NULL'", "text NULL"],
    ["7", "integer 7"],
    ["'7'", "text 7"],
    ["7.0", "real 7.0"],
    [`'${long}'`, `text <img src=x>↵${"é".repeat(288)}…`],
  ]) {
    sqlite.exec(`UPDATE t SET x = ${value}`);
    await shows(shown);
  }
  await page.locator(".card [role=cell]").press("Enter");
  await page.getByText("text, 412 characters").waitFor();
  assert.deepEqual([await page.locator("pre").textContent(), await page.locator("img").count()], [long, 0]);
  await page.keyboard.press("Escape");

  sqlite.exec("UPDATE t SET x = 'b'");
  await run("SELECT id, x FROM t ORDER BY x");
  await shows("integer 1", "text b");
  sqlite.exec("INSERT INTO t VALUES (2, 'a' || char(9)), (3, 'c')");
  await page.getByRole("cell", { name: "c", exact: true }).waitFor();
  await page.locator(".card .body").selectText();
  await page.keyboard.press("Control+C");
  const [clipboard, rows] = [() => page.evaluate("navigator.clipboard.readText()"), '2\t"a\t"\n1\tb\n3\tc'];
  assert.equal(await clipboard(), rows);
  await page.getByText("Copy", { exact: true }).click();
  await eventually(async () => (await clipboard()) === `id\tx\n${rows}`);
});

test("it keeps up with 100 commits a second on 50,000 rows, whose ids all fit", async (t) => {
  const { page, sqlite, run } = await visit(t, `${TASKS}; ${MANY}`);
  await run("SELECT * FROM tasks ORDER BY id");
  await page.getByText("50,000 rows").waitFor();
  await page.locator(".card .grid").press("End");
  const last = page.getByRole("cell", { name: "50000", exact: true });
  assert.ok(await last.evaluate((cell) => cell.scrollWidth <= cell.clientWidth));

  await page.evaluate(() => {
    window.work = { frames: 0, nodes: 0 };
    const frame = () => (window.work.frames++, requestAnimationFrame(frame));
    frame();
    new MutationObserver((changes) => (window.work.nodes += changes.length)).observe(
      document.querySelector(".card .body"),
      { childList: true, subtree: true },
    );
  });
  const update = sqlite.prepare("UPDATE tasks SET title = ? WHERE id = 50000");
  for (let commit = 1; commit <= 300; commit++) await sleep(10, update.run(`commit ${commit}`));
  await page.getByRole("cell", { name: "commit 300" }).waitFor();
  const { frames, nodes } = await page.evaluate("work");
  assert.ok(
    nodes <= Math.min(frames, 300) + 60 && (await page.locator(".line").count()) < 40,
    `${nodes} changes in ${frames} frames`,
  );
});

test("the status covers every subscription, with filters and pages, and keeps a selection", async (t) => {
  const { page, sqlite, server } = await visit(t, `${TASKS}; CREATE TABLE late (x)`);
  const client = connect(server.url);
  t.after(() => client.close());
  for (let list = 0; list < 250; list++)
    client.store({ sql: "SELECT id FROM tasks WHERE list = ?", params: [list] }).subscribe(() => {});
  client.store({ sql: "SELECT x FROM late", label: "the last one" }).subscribe(() => {});
  await page.getByText("252 subscriptions").waitFor();
  await eventually(async () => (await page.locator("#updates strong").textContent()) === "0");
  await eventually(
    async () => (
      sqlite.exec("INSERT INTO late VALUES (1)"),
      Number(await page.locator("#updates strong").textContent()) > 0
    ),
  );

  await page.getByText("Next").click();
  await page.getByRole("cell", { name: "100", exact: true }).waitFor();
  await page.getByLabel("Search").fill("tasks 24");
  const parameters = () => page.locator("#subscriptions td:nth-child(4)").allTextContents();
  await eventually(async () => String(await parameters()) === "24");
  await page.getByLabel("Search").clear();
  await page.getByLabel("Table").fill("late");
  await page.getByText("the last one").selectText();
  const before = await page.locator("#subscriptions").textContent();
  sqlite.exec("INSERT INTO late VALUES (2)");
  await eventually(async () => (await page.locator("#subscriptions").textContent()) !== before);
  assert.deepEqual(
    [await page.evaluate("String(getSelection())"), await page.locator("#subscriptions tr").count()],
    ["the last one", 1],
  );
});

test("a migration changes a card's strategy and the schema, which stays open", async (t) => {
  const more = ["a", "b", "c", "d"].map((name) => `CREATE TABLE ${name} (x)`).join(";");
  const { page, path, run } = await visit(t, `${TASKS}; ${more}; CREATE VIEW v AS SELECT id FROM tasks`);
  await run("SELECT * FROM v");
  await page.locator(".strategy", { hasText: "rows" }).waitFor();
  await page.locator(".operators", { hasText: "rows of tasks: a write costs a row" }).waitFor();
  await page.locator("summary", { hasText: "tasks" }).click();
  write(
    path,
    "DROP VIEW v; CREATE VIEW v AS SELECT random() FROM tasks; ALTER TABLE tasks ADD loud TEXT AS (upper(title))",
  );
  await page.locator(".strategy", { hasText: "rerun" }).waitFor();
  await page.getByText("text generated").waitFor();
});

test("it takes the token out of the address that the command prints", async (t) => {
  const { page, server, run, shows } = await visit(t, TASKS, { env: { LIVELITE_TOKEN: "sesame" } });
  await page.goto(`${server.url}/#token=sesame`);
  await page.waitForURL(`${server.url}/`);
  await run("SELECT count(*) FROM tasks");
  await shows("integer 3");
});

test("it asks for the token again when that changes, and loads nothing from elsewhere", async (t) => {
  const { page, path, server, run, shows } = await visit(t, TASKS, { env: { LIVELITE_TOKEN: "sesame" } });
  page.on("request", (request) => assert.ok(request.url().startsWith(server.url)));
  const signIn = async (token) => (await page.getByLabel("Token").fill(token), page.keyboard.press("Enter"));
  await signIn("sesame");
  await run("SELECT count(*) FROM tasks");
  await shows("integer 3");
  await server.kill();
  await page.getByText("cannot reach the server").waitFor();
  assert.ok(await page.getByLabel("Token").isHidden());
  write(path, "DELETE FROM tasks");
  await serve(t, path, { at: server.url, env: { LIVELITE_TOKEN: "barley" } });
  await page.getByText("does not accept that token").waitFor();
  await signIn("barley");
  await shows("integer 0");
});

test("the demo explains itself, is live, and never scrolls sideways", async (t) => {
  const { url } = await start(t, binary, ["demo", "--listen", "127.0.0.1:0"]);
  const page = await browse(t);
  await page.goto(url);
  await page.getByText("Its badge names the strategy").waitFor();
  await eventually(async () => (await page.locator(".card[data-status=live]").count()) === 3);
  const before = await page.locator(".grid").first().textContent();
  await eventually(async () => (await page.locator(".grid").first().textContent()) !== before);
  for (const width of [320, 375, 701, 799, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width);
  }
});

test("a slow query holds up no other card, and its own card says that it is behind", async (t) => {
  const { page, sqlite, run } = await visit(
    t,
    `${TASKS}; CREATE TABLE pace (n); INSERT INTO pace VALUES (1)`,
  );
  await run(
    "WITH RECURSIVE c(i) AS (SELECT n FROM pace UNION ALL SELECT i + 2 FROM c WHERE i <> 7 LIMIT -1) SELECT max(i) FROM c",
  );
  await page.getByText("1 row", { exact: true }).waitFor();
  await page.getByText("New query").click();
  await run("SELECT title FROM tasks");
  await page.getByText("3 rows").waitFor();
  // The first query now never ends.
  sqlite.exec("UPDATE pace SET n = 2");
  await page.getByText("catching up").waitFor();
  sqlite.exec("INSERT INTO tasks (title) VALUES ('meanwhile')");
  await page.getByRole("cell", { name: "meanwhile" }).waitFor();
  assert.deepEqual(await page.locator(".tally").allTextContents(), ["catching up", "4 rows"]);
});

test("the charts show what the metrics say, and no figure where those say nothing", async (t) => {
  const { page } = await visit(t);
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  let answer;
  await page.route("**/metrics", (route) => (answer = route));
  await page.reload();
  const poll = async (updates, patches, firstRuns, seconds) => {
    await eventually(() => answer);
    const totals = {
      updates_sent: updates,
      patches,
      reruns: 0,
      first_runs: firstRuns,
      refresh_seconds: seconds,
    };
    const body = Object.entries(totals).map(([name, total]) => `livelite_${name}_total ${total}\n`);
    const [route, before] = [answer, await page.evaluate("(window.polls ??= 0)")];
    answer = undefined;
    await page.evaluate(
      "new MutationObserver(() => polls++).observe(document.querySelector('#refresh path'), { attributes: true })",
    );
    await route.fulfill({ body: body.join("") });
    await eventually(async () => (await page.evaluate("polls")) > before);
    const figures = await page.locator("figcaption > *").allTextContents();
    await page.clock.runFor(1000);
    return figures;
  };
  assert.deepEqual(await poll(500, 9, 1, 1), ["–", "", "–", ""]);
  assert.deepEqual(await poll(500, 9, 1, 1), ["0", "peak 0", "–", ""]);
  assert.deepEqual(await poll(510, 10, 4, 1.008), ["10", "peak 10", "2 ms", "peak 2 ms"]);
  assert.deepEqual(await poll(3, 0, 1, 0.001), ["–", "peak 10", "–", "peak 2 ms"]);
});

test("after a restart, no card, total or page is left as it was", async (t) => {
  const { page, path, server, run, shows } = await visit(t);
  const client = connect(server.url);
  for (let list = 0; list < 60; list++)
    client.subscribe({ sql: "SELECT id FROM tasks WHERE list = ?", params: [list] });
  await run("SELECT x FROM later");
  await page.getByText("no such table").waitFor();
  await page.getByText("Next", { exact: true }).first().click();
  await page.getByRole("cell", { name: "59", exact: true }).first().waitFor();
  client.close();
  await server.kill();
  await page.getByText("On the server: –").waitFor();
  write(path, "CREATE TABLE later (x); INSERT INTO later VALUES (7)");
  await serve(t, path, { at: server.url });
  await shows("integer 7");
  await page.locator(".strategy", { hasText: "rows" }).waitFor();
  await page.getByText("2 subscriptions").waitFor();
  await page.getByRole("cell", { name: "Schema" }).waitFor();
});

test("a value of megabytes is shown a part at a time, and copied whole", async (t) => {
  const { page, run } = await visit(t);
  await run("SELECT 'a' || replace(hex(zeroblob(2000000)), '00', '😀' || char(10)), zeroblob(5000000)");
  await page.locator(".card .text").click();
  await page.getByText("text, 4,000,001 characters").waitFor();
  await page.getByLabel("Later part").click();
  await page.getByText("part 2 of 301").waitFor();
  const part = await page.locator("pre").textContent();
  assert.ok(part.length <= 20_001 && part.isWellFormed());
  await page.getByText("Copy it all").click();
  await eventually(
    async () =>
      (await page.evaluate("navigator.clipboard.readText().then((text) => text.length)")) === 6_000_001,
  );
  await page.keyboard.press("Escape");
  await page.locator(".card .blob").click();
  await page.getByText("blob, 5,000,000 bytes").waitFor();
  assert.equal(await page.locator("pre").textContent(), "x'".padEnd(20_000, "0"));
});

test("a selection that is larger than the screen is copied whole", async (t) => {
  const { page, sqlite, run } = await visit(t, `${TASKS}; ${MANY}`);
  await run("SELECT id FROM tasks WHERE id <= 1000 ORDER BY id");
  const [grid, cell] = [
    page.locator(".card .grid"),
    (name) => page.locator(".card").getByRole("cell", { name, exact: true }),
  ];
  const copied = async () => (
    await page.keyboard.press("Control+C"),
    (await page.evaluate("navigator.clipboard.readText()")).split("\n").map(Number)
  );
  const ids = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => from + at);
  await cell("3").hover();
  await page.mouse.down();
  await cell("5").hover();
  await grid.evaluate((grid) => (grid.scrollTop = 500 * 26));
  await cell("505").hover();
  await page.mouse.up();
  await grid.evaluate((grid) => (grid.scrollTop = 900 * 26));
  sqlite.exec("DELETE FROM tasks WHERE id = 1");
  await page.getByText("999 rows").waitFor();
  await cell("905").waitFor();
  assert.deepEqual(await copied(), ids(3, 505));
  await grid.press("Control+a");
  assert.deepEqual(await copied(), ids(2, 1000));
});

test("Tab leaves each editor, and a key that is held down writes once", async (t) => {
  const { page, sqlite } = await visit(t);
  const focused = () =>
    page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent");
  await page.getByLabel("SQL", { exact: true }).press("Tab");
  assert.equal(await focused(), "Parameters");
  await page.getByLabel("Statements").fill("INSERT INTO tasks (title) VALUES ('held') RETURNING id");
  for (const [id, where, ...keys] of [
    [4, "Statements", "Control", "Enter"],
    [5, "Parameters of the write", "Enter"],
    [6, "Execute", "Enter"],
  ]) {
    assert.equal(await focused(), where);
    for (const key of keys) await page.keyboard.down(key);
    await page
      .locator("#write")
      .getByRole("cell", { name: String(id) })
      .waitFor();
    for (let repeat = 0; repeat < 5; repeat++) await sleep(20, await page.keyboard.down("Enter"));
    for (const key of keys) await page.keyboard.up(key);
    await page.keyboard.press("Tab");
  }
  assert.equal(sqlite.prepare("SELECT max(id) FROM tasks").pluck().get(), 6);
});

test("a card that is steadily behind never looks live", async (t) => {
  const { path } = application(t);
  const [{ url }, page] = [await serve(t, path), await browse(t)];
  let [delay, answers] = [0, 0];
  await page.routeWebSocket(/v1\/ws/, (socket) =>
    socket.connectToServer().onMessage(async (message) => {
      if (delay > 0) await sleep(delay);
      socket.send(message);
      answers += delay > 0 && message.includes('"synced"');
    }),
  );
  await page.goto(url);
  await page.getByLabel("SQL", { exact: true }).fill("SELECT * FROM tasks");
  await page.getByText("Run", { exact: true }).click();
  await page.getByText("3 rows").waitFor();
  delay = 1500;
  await page.getByText("catching up").waitFor();
  await eventually(async () => (assert.equal(await page.textContent(".tally"), "catching up"), answers > 2));
  delay = 0;
  await page.getByText("3 rows").waitFor();
});

test("an edited query and a frozen server do not look current", async (t) => {
  const { page, server, run } = await visit(t);
  await run("SELECT * FROM tasks WHERE list = ?", "1");
  await page.getByText("2 rows").waitFor();
  const parameters = page.getByLabel("Parameters", { exact: true });
  await parameters.fill("2");
  await page.locator(".card:not([data-status=live])").getByText("edited, not run yet").waitFor();
  await parameters.fill("1");
  await page.getByText("2 rows").waitFor();

  void server.kill("SIGSTOP");
  await page
    .getByText("the server does not answer")
    .waitFor()
    .finally(() => void server.kill("SIGCONT"));
  await page.getByText("connected").waitFor();
});

test("a subscription is found by its parameters as they are shown, and says why it stalls", async (t) => {
  const { page, sqlite, server } = await visit(t);
  const client = connect(server.url);
  t.after(() => client.close());
  const sql = "SELECT id FROM tasks WHERE title IN (:who, :long) OR list = :n";
  for (const who of ["o'neil", "ada"])
    client.store({ sql, params: { who, long: "x".repeat(300), n: 7 } }).subscribe(() => {});
  const shown = await page.getByRole("cell", { name: "'o''neil'" }).textContent();
  await page.getByLabel("Search").fill(shown);
  const parameters = () => page.locator("#subscriptions td:nth-child(4)").allTextContents();
  await eventually(async () => String(await parameters()) === shown);
  await page.getByLabel("Search").fill("'ada'");
  sqlite.exec("DROP TABLE tasks");
  await page.getByRole("cell", { name: "stalled: no such table: tasks" }).waitFor();
});

test("paging by keyboard keeps the focus, and a reconnect keeps the scroll position", async (t) => {
  const { page, path, server, run } = await visit(t, `${TASKS}; ${MANY}`);
  const client = connect(server.url);
  t.after(() => client.close());
  for (let list = 100; list < 220; list++)
    client.store({ sql: "SELECT id FROM tasks WHERE id = ?", params: [-list] }).subscribe(() => {});
  await page.getByText("121 subscriptions").waitFor();
  await page.locator("#next:not([aria-disabled])").focus();
  for (const parameter of ["-170", "-219"]) {
    await page.keyboard.press("Enter");
    await page.getByRole("cell", { name: parameter, exact: true }).waitFor();
  }
  assert.equal(await page.evaluate("document.activeElement.id"), "next");

  await run("SELECT id FROM tasks ORDER BY id");
  await page.getByText("50,000 rows").waitFor();
  const grid = page.locator(".card .grid");
  await grid.evaluate((grid) => (grid.scrollTop = 26_000));
  await server.kill();
  await page.getByText("cannot reach the server").waitFor();
  await page.locator("#subscriptions[aria-busy=true] tr").first().waitFor();
  write(path, "DELETE FROM tasks WHERE id = 50000");
  await serve(t, path, { at: server.url });
  await page.getByText("connected").waitFor();
  await page.locator(".strategy", { hasText: "rows" }).waitFor();
  await page.getByText("49,999 rows").waitFor();
  assert.equal(await grid.evaluate((grid) => grid.scrollTop), 26_000);
});
