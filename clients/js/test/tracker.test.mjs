import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { binary, browse, eventually, folder, start } from "./support.mjs";

const TRACKER = "../../examples/tracker";

test("the issue tracker is live, private, instant and endless, and its writes refuse", async (t) => {
  const DATABASE = join(folder(t), "tracker.db");
  const { url } = await start(t, `${TRACKER}/start`, [], { DATABASE, PORT: "0" });
  const types = execFileSync(binary, ["types", DATABASE, "--config", `${TRACKER}/livelite.toml`]);
  assert.equal(readFileSync(`${TRACKER}/src/livelite.d.ts`, "utf8"), String(types));

  const type = async (page, placeholder, text) => {
    await page.getByPlaceholder(placeholder).fill(text);
    await page.keyboard.press("Enter");
  };
  const [ann, bo] = [await browse(t), await browse(t)];
  // While this is a promise, Bo's writes wait for it.
  let delay;
  await bo.routeWebSocket(/v1\/ws/, (socket) => {
    const server = socket.connectToServer();
    socket.onMessage(async (message) => server.send((await delay, message)));
  });
  for (const [name, page] of Object.entries({ ann, bo })) {
    page.on("pageerror", (error) => assert.fail(error));
    await page.goto(url);
    await type(page, "Your name", name);
  }
  await ann.getByLabel("Private").check();
  await type(ann, "A new issue", "Secret plan");
  await type(ann, "A new issue", "Leaking tap");
  await ann.getByText("Secret plan").waitFor();
  await bo.getByText("Leaking tap").click();
  assert.equal(await bo.getByText("Secret plan").count(), 0);

  await type(bo, "A comment", "On it");
  await ann.getByText("comments: 1").click();
  await ann.getByText("bo: On it").waitFor();
  await bo.getByText("Close the issue").click();
  await bo.getByText("Only its author can close an issue.").waitFor();
  await ann.getByText("Close the issue").click();
  await bo.locator("s").waitFor();

  let release;
  delay = new Promise((resolve) => (release = resolve));
  await type(bo, "A comment", "Too late");
  await bo.getByText("bo: Too late").waitFor();
  release();
  await bo.getByText("This issue is closed.").waitFor();
  await bo.getByText("bo: Too late").waitFor({ state: "detached" });

  assert.equal(await ann.locator("details").count(), 30);
  await eventually(
    async () => (await ann.mouse.wheel(0, 5000), (await ann.locator("details").count()) > 100),
  );
});
