/** The console: signing in, and putting its parts on the page. */

import { type Client, connect } from "../src/index.js";
import { showActivity } from "./activity.js";
import { addCard, readParams } from "./card.js";
import { count, find, onSubmit } from "./dom.js";
import { showSchema } from "./schema.js";

const base = new URL(".", import.meta.url).href;
let token = sessionStorage.getItem("livelite-token") ?? "";

function call(path: string, body?: object): Promise<Response> {
  const headers: HeadersInit = token ? { Authorization: `Bearer ${token}` } : {};
  return fetch(base + path, { headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) });
}

async function signIn(): Promise<void> {
  const dialog = find<HTMLDialogElement>("dialog");
  while (!(await call("v1/subscriptions?limit=1").catch(() => undefined))?.ok) {
    find(".problem", dialog).textContent = token ? "That token does not give full access." : "";
    dialog.showModal();
    await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
    token = find<HTMLInputElement>("input", dialog).value.trim();
  }
  sessionStorage.setItem("livelite-token", token);
}

function offerWrites(client: Client): void {
  const form = find<HTMLFormElement>("#write");
  const outcome = find("output", form);
  form.hidden = false;
  onSubmit(form, async () => {
    try {
      const params = readParams(find<HTMLInputElement>("input", form).value);
      const done = await client.execute({ sql: find<HTMLTextAreaElement>("textarea", form).value, params });
      Object.assign(outcome, { className: "faint", textContent: `${count(done.changes, "row")} changed` });
    } catch (error) {
      Object.assign(outcome, { className: "problem", textContent: (error as Error).message });
    }
  });
}

await signIn();
const settings: { queries: [string, string][]; writes: boolean } = await (await call("console.json")).json();
const client = connect(base, { token });
client.onState((state) =>
  Object.assign(find("#state"), { textContent: state === "open" ? "connected" : state, className: state }),
);

let made = 0;
const open = (title: string, sql: string): void => find("textarea", addCard(client, title, sql)).focus();
find("#add").addEventListener("click", () => open(`Query ${++made}`, ""));
settings.queries.forEach(([title, sql]) => addCard(client, title, sql));
if (settings.queries.length === 0) open(`Query ${++made}`, "");
if (settings.writes) offerWrites(client);
showSchema(client, open);
void showActivity(() => call("v1/subscriptions?limit=200"));
