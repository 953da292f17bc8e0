// Prints one peer's row of the table. Each device in Chromium has a browser and a profile of its own.
import assert from "node:assert/strict";
import { chmodSync, cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { serve } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";

import { load } from "./workloads.mjs";

const require = createRequire(new URL("../../../clients/js/", import.meta.url));
const [{ build }, { chromium }] = [require("esbuild"), require("playwright-core")];

const [ORIGIN, WARM_UP, WRITES, DEVICES] = ["http://127.0.0.1:3000", 30, 300, 1000];
const [name, folder] = [process.argv[2], mkdtempSync(join(tmpdir(), "livelite-peers-"))];
const [{ start, files }, { open }] = [
  await import(`./${name}/server.mjs`),
  await import(`./${name}/device.mjs`),
];
const quantile = (samples, share) =>
  samples.toSorted((a, b) => a - b)[Math.round((samples.length - 1) * share)];

async function publish(root) {
  const contents = `import { open } from "./${name}/device.mjs"; import * as all from "./workloads.mjs";
    window.run = (workload, ...args) => all[workload](open, ...args);`;
  const options = {
    bundle: true,
    format: "esm",
    minify: true,
    external: ["ws", "node:*"],
    logLevel: "error",
  };
  await build({ ...options, stdin: { contents, resolveDir: "." }, outfile: join(root, "app.js") });
  files.forEach((file) => cpSync(file, join(root, basename(file))));
  writeFileSync(join(root, "index.html"), '<script type="module" src="app.js"></script>');
  return serveStatic({ root });
}

async function inChromium(work) {
  const options = { executablePath: process.env.CHROMIUM, args: ["--disable-background-networking"] };
  const context = await chromium.launchPersistentContext(mkdtempSync(join(folder, "profile-")), options);
  const page = (await context.newPage()).on("pageerror", console.error);
  await page.goto(ORIGIN);
  return work(page).finally(() => context.close());
}

function latencies(config) {
  return inChromium(async (reader) => {
    const ages = await reader.evaluateHandle((config) => globalThis.run("listen", config), config);
    await inChromium(async (writer) => {
      await writer.evaluate((args) => globalThis.run("stamp", ...args), [config, WARM_UP + WRITES]);
      await sleep(1000);
    });
    const all = await ages.jsonValue();
    assert.ok(all.length > WRITES, `only ${all.length} writes have shown`);
    return all.slice(WARM_UP);
  });
}

async function firstSync(config) {
  const times = [];
  // Each round has other rows, so that no server has the result at hand.
  for (const from of [100, 200, 300]) {
    const timed = async (args) => (await globalThis.run("load", ...args)).ms;
    times.push(await inChromium((page) => page.evaluate(timed, [config, { from, to: from + 100 }])));
  }
  return quantile(times, 0.5);
}

async function memory({ config, mebibytes }) {
  const devices = [];
  for (let from = 0; from < DEVICES; from++)
    devices.push((await load(open, config, { from, to: from + 1 })).device);
  await sleep(5000);
  const used = mebibytes();
  await Promise.all(devices.map((device) => device.close()));
  return used;
}

chmodSync(folder, 0o755);
const app = new Hono().get("*", await publish(join(folder, "site")));
const server = await start(folder, app, ORIGIN);
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 3000 });
try {
  if (process.argv[3] === "memory") console.log(Math.round(await memory(server)));
  else {
    const ages = await latencies(server.config);
    const times = [quantile(ages, 0.5), quantile(ages, 0.99), await firstSync(server.config)];
    console.log(times.map((ms) => Number(ms.toPrecision(2))).join(" | "));
  }
} finally {
  await server.stop();
  rmSync(folder, { recursive: true });
}
process.exit();
