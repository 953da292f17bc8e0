// Builds the playground into build/playground, and serves that folder: node scripts/playground.mjs [PORT]
// `browser/playground` builds the engine first. Any static host can serve the folder.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

import { serveFolder } from "./static.mjs";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const folder = at("../build/playground");

await build({
  entryPoints: [at("../console/playground/main.ts")],
  bundle: true,
  format: "esm",
  minify: true,
  external: ["ws"],
  outfile: join(folder, "console.js"),
});
writeFileSync(
  join(folder, "index.html"),
  readFileSync(at("../../../src/server/console/index.html"), "utf8").replaceAll("BASE", "."),
);
for (const path of [
  "../../../src/server/console/console.css",
  "../../../src/cli/demo/shop.sql",
  "../../../src/cli/demo/trade.sql",
  "../dist/browser/livelite-worker.js",
  "../dist/browser/livelite.wasm",
])
  cpSync(at(path), join(folder, basename(path)));
console.log((await serveFolder(folder, { port: Number(process.argv[2] ?? 0) })).url);
