// The manual's examples. Each page runs from its top in a folder of its own: docs/architecture.md has the marks on the blocks.
// The README, the guide and the page on sync are in manual.test.mjs, since they start from the packed packages.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { build } from "esbuild";

import { serveFolder } from "../scripts/static.mjs";
import { blocks, launch } from "./scripts.mjs";
import { binary, browse, eventually, freePort } from "./support.mjs";

const ROOT = resolve("../..");
const PAGES = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
const env = {
  ...process.env,
  PATH: `${dirname(binary)}:${process.env.PATH}`,
  PYTHONPATH: join(ROOT, "clients/python/src"),
};
const PROGRAMS = { sh: ["sh", "bash -e"], js: ["mjs", "node"], python: ["py", "python3 -u"] };

/** Whether the text has what the code's `→` comments say, in their order. */
function shows(text, code) {
  let at = 0;
  return [...code.matchAll(/(?:\/\/|#) → (.*)/g)].every(([, part]) => (at = text.indexOf(part, at) + 1) > 0);
}

/** A folder inside this package, where `livelite` and the ORMs can be imported, and a site that serves the folder. */
async function prepare(t) {
  mkdirSync("build", { recursive: true });
  const cwd = mkdtempSync(resolve("build/example-"));
  execFileSync("sqlite3", ["app.db"], { cwd, input: readFileSync(join(ROOT, "examples/tasks.sql")) });
  copyFileSync(join(ROOT, "examples/replica/follow.sh"), join(cwd, "follow.sh"));
  for (const name of ["livelite-worker.js", "livelite.wasm"])
    copyFileSync(join("dist/browser", name), join(cwd, name));
  writeFileSync(join(cwd, "index.html"), '<body><script type="module" src="page.js"></script>');
  const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).publicKey.export({ format: "jwk" });
  writeFileSync(join(cwd, "jwks.json"), JSON.stringify({ keys: [key] }));
  const site = await serveFolder(cwd);
  t.after(site.close);
  const ports = { 7070: await freePort(), 5433: await freePort(), 5173: new URL(site.url).port };
  const localise = (text) =>
    text
      .replace(/livelite serve (?!.*--stdio)/g, "$&--listen 127.0.0.1:7070 ")
      .replace(/\b(7070|5433|5173)\b/g, (port) => ports[port])
      .replace(/https:[^"]*jwks\.json/g, `${site.url}jwks.json`);
  return { cwd, url: site.url, localise };
}

async function runInPage(page, { cwd, url }, code) {
  await build({
    stdin: { contents: code, loader: "jsx", resolveDir: cwd },
    bundle: true,
    format: "esm",
    jsx: "automatic",
    outfile: join(cwd, "page.js"),
  });
  await page.goto(url);
  const logged = async () => (await page.consoleMessages()).map((message) => message.text()).join("\n");
  await eventually(async () => shows((await logged()) + (await page.textContent("body")), code));
}

for (const name of PAGES.filter((name) => !["guide.md", "sync.md"].includes(name))) {
  const text = readFileSync(join(ROOT, "docs", name), "utf8");
  // The Rust blocks are doctests.
  const isRun = ({ language }) => !["rust", "text"].includes(language);
  if (!blocks(text).some(isRun)) continue;
  test(`the examples of ${name}`, async (t) => {
    const site = await prepare(t);
    const { cwd, localise } = site;
    const [running, configs] = [[], []];
    let page, server;
    try {
      for (const { language, title, mark, code } of blocks(localise(text)).filter(isRun)) {
        if (title) {
          writeFileSync(join(cwd, title), code);
          if (language === "toml") configs.push(title);
        } else if (mark === "page") {
          page ??= (await browse(t)).on("pageerror", assert.fail);
          await runInPage(page, site, code);
        } else {
          const [[suffix, program], isServer] = [
            PROGRAMS[language],
            /livelite serve (?!.*--stdio)/.test(code),
          ];
          const file = `example-${running.length}.${suffix}`;
          writeFileSync(join(cwd, file), code);
          if (isServer) await server?.stop();
          const script = launch(t, cwd, `${program} ${file}`, env);
          running.push(script);
          if (isServer) server = script;
          if (mark === "running")
            await script.until((text) => shows(text, code) && (!isServer || text.includes("listening on")));
          else assert.ok(shows(await script.finish(), code), `${code}\nprinted\n${await script.finish()}`);
        }
      }
      for (const config of configs)
        await promisify(execFile)(binary, ["check", "app.db", "--config", config], { cwd });
    } finally {
      await Promise.all(running.map((script) => script.stop()));
      rmSync(cwd, { recursive: true });
    }
  });
}

test("the manual's links lead somewhere", () => {
  const slug = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const leadsSomewhere = (from, link) => {
    const [path, anchor] = link.split("#");
    const target = path ? join(dirname(from), path) : from;
    const headings = () =>
      Array.from(readFileSync(target, "utf8").matchAll(/^#+ (.*)/gm), ([, heading]) => slug(heading));
    return existsSync(target) && (!anchor || headings().includes(anchor));
  };
  const dead = ["README.md", ...PAGES.map((name) => `docs/${name}`)].flatMap((name) => {
    const links = Array.from(
      readFileSync(join(ROOT, name), "utf8").matchAll(/\]\((?!https:)([\w./#-]+)\)/g),
      ([, link]) => link,
    );
    return links.filter((link) => !leadsSomewhere(join(ROOT, name), link)).map((link) => `${name}: ${link}`);
  });
  assert.deepEqual(dead, []);
});
