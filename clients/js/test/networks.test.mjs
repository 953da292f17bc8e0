import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "../dist/index.js";
import { application, dice, eventually, proxy, serve } from "./support.mjs";

const LOG = "CREATE TABLE log (id INTEGER PRIMARY KEY, n CHECK (n % 10 <> 7))";
const ALL = { sql: "SELECT id, n FROM log ORDER BY id" };
const remembering = (duration) => ["--allow-writes", "--remember-writes", duration];
const add = (n) => ({ sql: "INSERT INTO log (n) VALUES (?) RETURNING n", params: [n] });

function client(t, ...args) {
  const live = connect(...args);
  t.after(() => live.close());
  return live;
}

for (const seed of [1, 2]) {
  test(`through cuts, delays and kills, every write happens once and in order (seed ${seed})`, async (t) => {
    const [{ path, sqlite }, roll, flags] = [application(t, LOG), dice(seed), remembering("1h")];
    let server = await serve(t, path, { flags });
    let repeats = 0;
    const { url } = await proxy(t, server.url, async (bytes) => (await sleep(roll(4)), roll(9) > 0 && bytes));
    const stringify = JSON.stringify;
    t.mock.method(JSON, "stringify", (value) => ((repeats += value?.age_ms !== undefined), stringify(value)));
    const live = client(t, url);
    const [all, answers] = [live.subscribe(ALL, undefined, () => {}), []];
    for (let n = 0; n < 150; n++) {
      const write = live.execute({ writes: [add(n * 10), add(n)] });
      answers.push(
        write.then(
          ({ results }) => results[1].rows[0].n,
          (error) => `${error.constraint} ${error.index}`,
        ),
      );
      await (roll(12) === 0 ? answers.at(-1) : sleep(roll(3)));
      if (n % 40 !== 20) continue;
      await server.kill();
      server = await serve(t, path, { flags, at: server.url });
    }
    const numbers = [...answers.keys()];
    assert.deepEqual(
      await Promise.all(answers),
      numbers.map((n) => (n % 10 === 7 ? "check 1" : n)),
    );
    const stored = sqlite.prepare(ALL.sql).all();
    assert.deepEqual(
      stored.map((row) => row.n),
      numbers.flatMap((n) => (n % 10 === 7 ? [] : [n * 10, n])),
    );
    await live.sync();
    assert.deepEqual([all.rows, live.pending, repeats > 10], [stored, 0, true]);
  });
}

test("a write that the server may have forgotten is not sent again, and one that was never sent is", async (t) => {
  const { path, sqlite } = application(t, LOG);
  const between = await proxy(t, (await serve(t, path, { flags: remembering("200ms") })).url);
  const live = client(t, between.url);
  await live.execute(add(1));
  between.pass = (bytes, isUp) => isUp && bytes;
  const forgotten = assert.rejects(live.execute(add(2)), { code: "outcome_unknown" });
  await eventually(() => live.state === "reconnecting");
  const unsent = live.execute(add(3));
  const after = live.query({ sql: "SELECT count(*) AS n FROM log" });
  assert.equal(live.status.pending, 2);
  await sleep(300);
  between.pass = (bytes) => bytes;
  await Promise.all([forgotten, unsent]);
  assert.deepEqual([await after, sqlite.prepare("SELECT n FROM log").pluck().all()], [[{ n: 3 }], [1, 2, 3]]);
  await assert.rejects(live.execute(add("x".repeat(17 << 20))), { code: "too_large" });
  assert.equal(live.state, "open");
});

test("a token that fails or hangs is fetched again, and the reason for reconnecting is told", async (t) => {
  const { path } = application(t, LOG);
  const server = await serve(t, path, { env: { LIVELITE_TOKEN: "one" } });
  const tokens = [() => assert.fail("offline"), () => new Promise(() => {}), () => "one"];
  const live = client(t, server.url, { token: () => (tokens.length > 1 ? tokens.shift() : tokens[0])() });
  const states = [];
  live.onState((state, reason) => states.push([state, reason?.code]));
  await live.ready;
  await server.kill();
  await serve(t, path, { at: server.url, env: { LIVELITE_TOKEN: "two" } });
  await eventually(() => live.status.reason?.code === "unauthorized");
  tokens[0] = () => "two";
  await live.sync();
  assert.deepEqual(states, [
    ["open", undefined],
    ["reconnecting", "closed"],
    ["open", undefined],
  ]);
});

test("an update that cannot be read or does not fit is followed by the right rows", async (t) => {
  const { path, sqlite } = application(t, `${LOG}; INSERT INTO log VALUES (1, 1), (2, 2), (3, 3)`);
  const between = await proxy(t, (await serve(t, path)).url);
  const [live, seen] = [client(t, between.url), []];
  const all = live.subscribe(ALL, (rows) => seen.push(rows.map((row) => row.n).join("")));
  await live.sync();
  for (const [sql, right, wrong] of [
    ["UPDATE log SET n = 4 WHERE id = 1", '"at":0', '"at":1'],
    ["INSERT INTO log VALUES (4, 5)", '"at":3', '"at":9'],
    ["DELETE FROM log WHERE id = 2", '"delete"', '"remove"'],
    ["UPDATE log SET n = 6 WHERE id = 3", '"ops":[', '"ops":{'],
  ]) {
    between.pass = (bytes) => Buffer.from(bytes.toString("latin1").replace(right, wrong), "latin1");
    const before = all.rows;
    sqlite.exec(sql);
    await eventually(() => all.rows !== before);
  }
  assert.deepEqual(seen, ["123", "423", "4235", "435", "465"]);
});
