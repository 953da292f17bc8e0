// The code of the README, the guide and the page on sync, on the packed packages, with no Rust on the path.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";

import { blocks, launch } from "./scripts.mjs";
import { application, binary, browse, eventually, folder, freePort } from "./support.mjs";

const PACKAGES = mkdtempSync(join(tmpdir(), "livelite-packages-"));
const PATH = process.env.PATH.split(":").filter(
  (folder) => !["cargo", "livelite"].some((name) => existsSync(join(folder, name))),
);
const env = {
  ...process.env,
  PACKAGES,
  PATH: PATH.join(":"),
  LIVELITE_BINARY: "",
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

const areUp = (...ports) =>
  Promise.all(ports.map((port) => fetch(`http://127.0.0.1:${port}`))).catch(() => false);

before(() => {
  execFileSync("strip", [binary, "-o", join(PACKAGES, "stripped")]);
  execFileSync("node", ["scripts/pack.mjs", PACKAGES, join(PACKAGES, "stripped")]);
});
after(() => rmSync(PACKAGES, { recursive: true }));

test("the README's program follows a file", async (t) => {
  const { path, sqlite } = application(t);
  const { code } = blocks(readFileSync("../../README.md", "utf8")).find((block) => block.language === "js");
  writeFileSync(join(dirname(path), "main.mjs"), code);
  const program = launch(
    t,
    dirname(path),
    'npm init --yes; npm install "$PACKAGES"/*.tgz; node main.mjs',
    env,
  );
  await program.until((text) => text.endsWith("[]\n"));
  sqlite.exec("INSERT INTO tasks VALUES (9, 7, 'hello')");
  await program.until((text) => text.endsWith("[ { id: 9, list: 7, title: 'hello' } ]\n"));
  await program.stop();
});

test("the guide's application works, and works behind its proxy", async (t) => {
  const [cwd, web, live, proxy] = [folder(t), await freePort(), await freePort(), await freePort()];
  const guide = readFileSync("../../docs/guide.md", "utf8")
    .replace(/3000|7070/g, (port) => (port === "3000" ? web : live))
    .replace("admin off", "$&\n\tdefault_bind 127.0.0.1");
  mkdirSync(join(cwd, "public"));
  for (const { title, code } of blocks(guide)) if (title) writeFileSync(join(cwd, title), code);
  const commands = blocks(guide).filter((block) => block.language === "sh");
  const development = launch(t, cwd, commands.map((block) => block.code).join(""), env);
  await development.until(() => areUp(web, live));

  const [asker, voter] = [await browse(t), await browse(t)];
  for (const page of [asker, voter]) await page.goto(`http://127.0.0.1:${web}`, { waitUntil: "networkidle" });
  await asker.getByPlaceholder("Your question").fill("Why?");
  await asker.keyboard.press("Enter");
  await asker.getByText("▲ 0").click();
  await asker.getByText("You cannot vote for your own question.").waitFor();
  await voter.getByText("▲ 0").click();
  await asker.getByText("▲ 1 Why?").waitFor();
  await development.stop();

  const SITE = `http://questions.localhost:${proxy}`;
  const deployed = launch(t, cwd, "bash run.sh", { ...env, SITE, XDG_CONFIG_HOME: cwd, XDG_DATA_HOME: cwd });
  await deployed.until(() => areUp(web, live, proxy));
  await voter.goto(SITE);
  await voter.getByText("▲ 1").click();
  await voter.getByText("▲ 2 Why?").waitFor();
  await deployed.stop();

  const alone = launch(t, cwd, "caddy run --config Caddyfile", {
    ...env,
    SITE,
    XDG_CONFIG_HOME: cwd,
    XDG_DATA_HOME: cwd,
  });
  await alone.until(() => areUp(proxy));
  await voter.evaluate(() => {
    new WebSocket(`ws://${location.host}/v1/ws`, ["livelite", "livelite.token.sesame"]);
    new EventSource("/v1/subscribe?token=sesame");
  });
  let log = "";
  await alone.until((text) => (log = text).includes("/v1/subscribe") && /Sec-Websocket-Key/.test(text));
  assert.doesNotMatch(log, /sesame/);
  await alone.stop();
});

test("the application of the page on sync works with its servers stopped", async (t) => {
  const [cwd, web, live] = [folder(t), await freePort(), await freePort()];
  const text = readFileSync("../../docs/sync.md", "utf8").replace(/3000|7070/g, (port) =>
    port === "3000" ? web : live,
  );
  mkdirSync(join(cwd, "public"));
  for (const { title, code } of blocks(text)) if (title) writeFileSync(join(cwd, title), code);
  const commands = blocks(text).flatMap(({ language, code }) => (language === "sh" ? code : []));
  const first = launch(t, cwd, commands.join(""), env);
  await first.until(() => areUp(web, live));

  const pages = [await browse(t), await browse(t)];
  const everywhere = (act) => Promise.all(pages.map(act));
  const add = async (page, name) => {
    await page.getByPlaceholder("What do we need?").fill(name);
    await page.keyboard.press("Enter");
    await page.getByText(name).waitFor();
  };
  await everywhere((page, at) => page.goto(`http://127.0.0.1:${web}/?user=${["ada", "bob"][at]}`));
  await everywhere((page) => page.getByText("Online. 0 pending.").waitFor());
  await everywhere((page) => page.evaluate("navigator.serviceWorker.ready"));
  await add(pages[0], "Milk");
  await pages[1].getByText("Milk").waitFor();
  await first.stop();

  await everywhere(async (page, at) => {
    await page.getByText("Milk").click();
    await add(page, `Tea ${at}`);
    await page.reload();
    await page.getByText("Offline. 2 pending.").waitFor();
    await page.getByText(`Tea ${at}`).waitFor();
  });
  const second = launch(t, cwd, commands.at(-1).split("\n").slice(-3).join("\n"), env);
  await second.until(() => areUp(web, live));
  await everywhere((page) => page.getByText("Online. 0 pending.").waitFor());
  await everywhere((page) => eventually(async () => (await page.textContent("ul")) === "Tea 0Tea 1"));
  const statuses = await everywhere((page) => page.getByRole("status").textContent());
  assert.equal(statuses.filter((status) => status.includes("Somebody else has bought that.")).length, 1);
  await second.stop();
});
