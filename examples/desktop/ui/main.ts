/** The window. Its lists come typed from Rust, and the progress of an import comes through livelite's JavaScript client. */

import { Channel, invoke } from "@tauri-apps/api/core";
import { connectOver } from "livelite";

type Folder = { id: number; name: string; depth: number; notes: number };
type Screen = [tree: Folder[], notes: [{ id: number; body: string }, string][], undo: string | null];
type State =
  | { status: "loading" }
  | { status: "ready"; value: Screen }
  | { status: "failed"; value: { message: string } };

const view = { folder: 1, search: "" };
const byId = <E extends HTMLElement = HTMLInputElement>(id: string): E => document.getElementById(id) as E;
const complain = (error: unknown): void => void (byId("error").textContent = String(error));
const ask = (command: string, fields = {}): Promise<void> =>
  invoke(command, fields).then(() => complain(""), complain);

function element(tag: string, properties: object, ...children: (Node | string)[]): HTMLElement {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function choose(change: Partial<typeof view>): void {
  byId("search").value = Object.assign(view, change).search;
  void ask("choose", { view });
}

function folderButton({ id, name, depth, notes }: Folder): HTMLElement {
  const button = element("button", { onclick: () => choose({ folder: id, search: "" }) }, name);
  button.append(element("span", {}, notes.toLocaleString()));
  button.setAttribute("aria-current", String(id === view.folder));
  button.style.paddingLeft = `${8 + 16 * depth}px`;
  return button;
}

function show(state: State): void {
  if (state.status === "failed") complain(state.value.message);
  if (state.status !== "ready") return;
  const [tree, notes, undo] = state.value;
  byId("tree").replaceChildren(...tree.map(folderButton));
  const items = notes.map(([{ id, body }, folder]) => {
    const remove = element("button", { onclick: () => ask("remove", { note: id }) }, "Delete");
    return element("li", {}, element("span", {}, body), element("small", {}, folder), remove);
  });
  byId("notes").replaceChildren(...items);
  Object.assign(byId("undo"), { disabled: !undo, textContent: `Undo ${undo ?? ""}` });
}

const live = connectOver(async ({ message }) => {
  await invoke("connect", { messages: new Channel<string>(message) });
  return { send: (message) => invoke("receive", { message }) };
});
live.subscribe({ sql: "SELECT total(done) AS value, total(total) AS max FROM imports" }, ([progress]) =>
  Object.assign(byId("progress"), {
    max: progress?.max || 1,
    value: progress?.value,
    hidden: !progress?.max,
  }),
);

byId("search").oninput = () => choose({ search: byId("search").value });
byId("undo").onclick = () => ask("undo");
byId("add").onsubmit = (event) => {
  event.preventDefault();
  void ask("add", { folder: view.folder, body: byId("body").value });
  byId("body").value = "";
};
byId("import").onchange = async () => {
  const text = await byId("import").files?.[0]?.text();
  byId("import").value = "";
  if (text) await ask("import", { folder: view.folder, text });
};
choose({});
void ask("show", { states: new Channel<State>(show) });
