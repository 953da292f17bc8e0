/** The form for writes. A write is sent at once or not at all, and only one is under way. */

import { MemoryOutbox } from "../src/outbox.js";
import { encodeParams } from "../src/values.js";
import type { Connection } from "./connection.js";
import { count, find, onSubmit } from "./dom.js";
import { Grid } from "./grid.js";
import { Drafts } from "./saved.js";
import { readParams } from "./values.js";

const NOT_SENT = "Not sent: there is no connection to the server.";

export function offerWrites(connection: Connection): void {
  const { link } = connection;
  const outbox = new MemoryOutbox(() => link);
  const [form, drafts, grid] = [find<HTMLFormElement>("#write"), new Drafts("write"), new Grid()];
  const draft = drafts.all()[0] ?? { id: "", title: "", sql: "", params: "" };
  const button = find<HTMLButtonElement>("button", form);
  const say = (textContent: string, className = "faint"): void =>
    void Object.assign(find("output", form), { textContent, className });
  drafts.attach(form, draft);
  grid.element.ariaLabel = "Returned rows";

  connection.onOpen(async () => {
    if (find("output", form).textContent === NOT_SENT)
      say("The last write was not sent. The connection is back now.");
    const features = (await link.ask({ type: "hello" })).features as string[];
    form.hidden = !features.includes("writes");
    find("#read-only").hidden = !form.hidden;
    find("#read-only p").textContent = features.includes("replica")
      ? "This server is a replica. Write to the primary, which needs --allow-writes."
      : "This server is read-only. To write from here, start it with --allow-writes.";
  });

  // The second click of a double click can come after the first one's write is done.
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  onSubmit(form, async () => {
    if (button.ariaDisabled) return;
    grid.element.remove();
    if (link.state !== "open") return say(NOT_SENT, "problem");
    try {
      const request = { sql: draft.sql, params: encodeParams(readParams(draft.params)) };
      button.ariaDisabled = "true";
      say("Running…");
      const { changes, columns = [], rows = [] } = (await outbox.send(request)).done;
      say(`${count(changes as number, "row")} changed at ${new Date().toLocaleTimeString()}`);
      if (columns.length > 0) form.append(grid.element);
      grid.show({ columns, key: null, rows: rows as [] });
    } catch (error) {
      say((error as Error).message, "problem");
    }
    button.ariaDisabled = null;
  });
}
