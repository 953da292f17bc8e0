// The conversations that all three clients have to hold. tests/transcripts/README.md has their format.
import assert from "node:assert/strict";
import { on, once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { WebSocketServer } from "ws";

import { connect } from "../dist/index.js";
import { eventually } from "./support.mjs";

const FOLDER = new URL("../../../tests/transcripts/", import.meta.url);

for (const name of readdirSync(FOLDER).filter((name) => name.endsWith(".jsonl"))) {
  test(name, async (t) => {
    const [server, peers, seen, last] = [new WebSocketServer({ host: "127.0.0.1", port: 0 }), [], [], {}];
    server.on("connection", (socket) => peers.push({ socket, requests: on(socket, "message") }));
    await once(server, "listening");
    const live = connect(`http://127.0.0.1:${server.address().port}`);
    t.after(() => (live.close(), server.close()));
    let peer, query, outcome;
    const next = async () => {
      const request = JSON.parse((await peer.requests.next()).value[0]);
      return ["sync", "unsubscribe"].includes(request.type) ? next() : request;
    };
    const shown = async () => (await eventually(() => seen.length > 0), seen.shift());
    const steps = {
      subscribe: (params) =>
        (query = live.subscribe(
          { sql: "SELECT ?", params },
          (rows) => seen.push(rows.map((row) => row.n)),
          (error) => seen.push(error.code),
        )),
      rebind: (params) => query.rebind(params),
      execute: (length) =>
        void (outcome = live.execute({ sql: "SELECT ?", params: ["x".repeat(length)] }).then(
          () => "done",
          (error) => error.code,
        )),
      rows: async (rows) => assert.deepEqual(await shown(), rows),
      failed: async (code) => assert.equal(await shown(), code),
      outcome: async (code) => assert.equal(await outcome, code),
      async accept(fields) {
        await eventually(() => peers.length > 0);
        peer = peers.shift();
        peer.socket.send(JSON.stringify({ ...(await next()), ...fields }));
      },
      async expect(fields) {
        const request = await next();
        for (const [name, value] of Object.entries(fields))
          assert.deepEqual(request[name] ?? null, value === "as before" ? last.execute[name] : value);
        last[request.type] = request;
      },
      send: (message, { to = "subscribe" }) => (
        peer.socket.send(JSON.stringify({ ...message, id: last[to].id })),
        sleep(20)
      ),
      cut: () => peer.socket.terminate(),
    };
    for (const line of readFileSync(new URL(name, FOLDER), "utf8").trim().split("\n")) {
      const step = JSON.parse(line);
      const [[kind, value]] = Object.entries(step);
      await steps[kind](value, step);
    }
  });
}
