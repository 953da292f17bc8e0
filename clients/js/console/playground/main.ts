/** The console as a static page, on the engine in the browser. A page shows the shop, or under `#file` the visitor's own file. */

import queries from "../../../../src/cli/demo/queries.json" with { type: "json" };
import { LocalClient } from "../../src/browser.js";
import { Access } from "../../src/browser/access.js";
import { filesOf } from "../../src/browser/files.js";
import { find, h, nameDatabase, setText, showState } from "../dom.js";
import { type Example, Workbench } from "../workbench.js";
import { FILE_DATABASE, FILE_KEY, ownFile, removeFile, storeFile } from "./file.js";
import { resetShop, runShop } from "./shop.js";

const PROMISE =
  "Everything stays in this browser: nothing is uploaded. Your changes are kept here, and all your tabs share them.";

const [own, isFileWanted] = [ownFile(), location.hash === "#file"];
const shown = isFileWanted ? own : undefined;
const name = shown?.name ?? "the shop";
const [problem, notice] = [h("p", { className: "problem", role: "alert" }), h("p", { className: "problem" })];
const progress = h("div", { className: "bar", role: "status", hidden: true });

/** It runs one action at a time, and shows why an action has failed. */
function button(text: string, action: () => unknown): HTMLButtonElement {
  const onclick = async (): Promise<void> => {
    if (!progress.hidden) return;
    problem.textContent = "";
    try {
      await action();
    } catch (error) {
      problem.textContent = (error as Error).message;
    }
  };
  return h("button", { onclick }, text);
}

function go(hash: "#shop" | "#file"): void {
  if (location.hash === hash) location.reload();
  else location.hash = hash;
}

async function openFiles(files: File[]): Promise<void> {
  const wal = files.find((file) => file.name.endsWith("-wal"));
  const file = files.find((file) => !/-(wal|shm)$/.test(file.name)) ?? files[0];
  const replaced = ownFile()?.name;
  if (!file) return;
  if (
    replaced &&
    !confirm(`${file.name} takes the place of ${replaced} here, and of your changes to it. Go on?`)
  )
    return;
  const megabytes = (file.size / 1e6).toLocaleString("en", { maximumFractionDigits: 1 });
  [progress.hidden, problem.textContent] = [false, ""];
  try {
    await storeFile(file, wal, (step, value) =>
      progress.replaceChildren(
        h("progress", value === undefined ? {} : { value }),
        `${step} ${file.name} (${megabytes} MB)…`,
      ),
    );
    go("#file");
  } catch (error) {
    problem.textContent = `${file.name} has not been opened: ${(error as Error).message}`;
  }
  progress.hidden = true;
}

async function download(live: LocalClient): Promise<void> {
  const href = URL.createObjectURL(new Blob([await live.export()]));
  h("a", { href, download: shown?.name ?? "shop.db" }).click();
  URL.revokeObjectURL(href);
}

function controls(live: LocalClient): HTMLElement[] {
  const input = h("input", { type: "file", ariaLabel: "SQLite file", multiple: true, hidden: true });
  input.addEventListener("change", () => openFiles([...(input.files ?? [])]).then(() => (input.value = "")));
  const remove = async (): Promise<unknown> =>
    confirm(`Remove ${name} from this browser, with your changes?`) && removeFile().then(() => go("#shop"));
  const reset = (): unknown => confirm("Start the shop anew, without your changes?") && resetShop(live);
  return [
    input,
    button("Open a file", () => input.click()),
    button("Download", () => download(live)),
    ...(shown
      ? [button("Back to the shop", () => go("#shop")), button("Remove the file", remove)]
      : [button("Reset the shop", reset), ...(own ? [button(`Go to ${own.name}`, () => go("#file"))] : [])]),
  ];
}

async function start(): Promise<void> {
  document.querySelectorAll(".server").forEach((part) => part.remove());
  addEventListener("hashchange", () => location.reload());
  // Another tab has replaced the file, or removed it.
  addEventListener("storage", ({ key }) => key === FILE_KEY && isFileWanted && location.reload());
  nameDatabase(name);
  const access = new Access(shown ? FILE_DATABASE : "playground shop", await filesOf({}));
  const live = new LocalClient(access);
  const [bar, promise] = [
    h("div", { className: "bar" }, ...controls(live)),
    h("p", { className: "faint" }, PROMISE),
  ];
  find("header").after(
    h("section", { id: "playground", className: "panel" }, promise, bar, progress, problem, notice),
  );
  await live.ready;

  if (shown?.mayLackCommits)
    notice.textContent = `If there is a ${name}-wal, open both files together, or the latest rows are missing.`;
  const showTrade = (failure?: Error): void =>
    setText(notice, failure ? `The shop takes no orders now: ${failure.message}` : "");
  if (!shown) await runShop(live, showTrade);
  const workbench = await Workbench.open(access.dial);
  workbench.showCards(shown ? `file ${name}` : "demo", shown ? [] : (queries as Example[]));
}

start().catch((error: Error) => showState(error.message));
