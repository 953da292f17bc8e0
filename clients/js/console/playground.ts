/** The console as a static page, on the engine in the browser. The database is in memory. */

import queries from "../../../src/cli/demo/queries.json" with { type: "json" };
import { LocalClient } from "../src/browser.js";
import { Access } from "../src/browser/access.js";
import { filesOf } from "../src/browser/files.js";
import { find, h, showState } from "./dom.js";
import { type Example, Workbench } from "./workbench.js";

const TRADE_MS = 300;

const read = async (name: string): Promise<string> => (await fetch(name)).text();

/** Returns what stops the shop's orders. */
async function runShop(live: LocalClient): Promise<() => void> {
  const [shop, sql] = await Promise.all([read("shop.sql"), read("trade.sql")]);
  await live.migrate(shop);
  await Promise.all(Array.from({ length: 60 }, () => live.execute({ sql })));
  // A visitor may have dropped a table, which the cards then show.
  const timer = setInterval(() => live.pending === 0 && live.execute({ sql }).catch(() => {}), TRADE_MS);
  return () => clearInterval(timer);
}

async function download(live: LocalClient, name: string): Promise<void> {
  const href = URL.createObjectURL(new Blob([await live.export()]));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

async function start(): Promise<void> {
  document.querySelectorAll(".server").forEach((part) => part.remove());
  const access = new Access(undefined, await filesOf({}));
  const live = new LocalClient(access);
  const stopShop = await runShop(live);
  const workbench = await Workbench.open(access.dial);
  workbench.showCards("demo", queries as Example[]);

  let name = "shop.db";
  const input = h("input", { type: "file", ariaLabel: "SQLite file", multiple: true, hidden: true });
  input.addEventListener("change", async () => {
    const files = [...(input.files ?? [])];
    const wal = files.find((file) => file.name.endsWith("-wal"));
    const file = files.find((file) => !/-(wal|shm)$/.test(file.name)) ?? files[0];
    if (!file) return;
    try {
      // No order of the shop may land in the visitor's file.
      stopShop();
      const { mayLackCommits } = await live.import(file, { wal });
      workbench.showCards(`file ${(name = file.name)}`, []);
      const caveat = mayLackCommits
        ? `. If there is a ${name}-wal, open both files, or its rows are missing`
        : "";
      showState(`a copy of ${name}, in memory${caveat}`, "live");
    } catch (error) {
      showState(`${file.name}: ${(error as Error).message}`);
    }
    input.value = "";
  });
  find("#add").after(
    input,
    h("button", { onclick: () => input.click() }, "Open a file"),
    h("button", { onclick: () => download(live, name) }, "Download"),
  );
}

start().catch((error: Error) => showState(error.message));
