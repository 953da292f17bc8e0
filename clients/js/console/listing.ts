/** The server's subscriptions, a page at a time. Rows are changed in place, so that a selection lasts. */

import { get } from "./access.js";
import type { Connection } from "./connection.js";
import { everySecond, find, h, setText } from "./dom.js";

const PAGE = 50;

interface Summary {
  id: string;
  connection: string;
  label: string | null;
  sql: string;
  parameters: { name: string | null; value: string }[];
  strategy: string;
  status: string;
  error: { message: string } | null;
  rows: number;
  updates_sent: number;
  average_latency_ms: number;
}

function fill(row: HTMLTableRowElement, one: Summary): void {
  const parameters = one.parameters
    .map(({ name, value }) => (name ? `${name} = ${value}` : value))
    .join(", ");
  const status = one.error ? `${one.status}: ${one.error.message}` : one.status;
  const texts = [one.id, one.connection, one.label ?? one.sql, parameters, status, one.strategy];
  const numbers = [
    one.rows.toLocaleString("en"),
    one.updates_sent.toLocaleString("en"),
    `${one.average_latency_ms.toFixed(2)} ms`,
  ];
  const cells = [...texts, ...numbers].map((text, at) => {
    const cell = row.cells[at] ?? row.appendChild(h("td", { className: at < texts.length ? "" : "number" }));
    setText(cell, text);
    return cell;
  });
  Object.assign(cells[2] ?? {}, { title: one.sql });
  Object.assign(cells[3] ?? {}, { title: parameters });
  Object.assign(cells[4] ?? {}, { className: one.status });
}

export function showListing(connection: Connection): void {
  const [filters, body] = [find<HTMLFormElement>("#filters"), find("#subscriptions")];
  const [previous, next] = [find<HTMLButtonElement>("#previous"), find<HTMLButtonElement>("#next")];
  /** The id after which each page so far has started. */
  let starts = [""];
  let [rows, lastRequest] = [new Map<string, HTMLTableRowElement>(), 0];

  const load = async (): Promise<void> => {
    const fields = Object.fromEntries(new FormData(filters)) as Record<string, string>;
    const query = new URLSearchParams({
      ...fields,
      parameters: "true",
      detail: "full",
      limit: String(PAGE),
      start_after: starts.at(-1) ?? "",
    });
    const request = ++lastRequest;
    const page: { subscriptions?: Summary[]; next?: string | null; message?: string } = await get(
      `v1/subscriptions?${query}`,
    )
      .then((response) => response.json())
      .catch(() => ({ message: "The server cannot be reached." }));
    if (request !== lastRequest) return;
    setText(find(".listing .problem"), page.message ?? "");
    // The last rows stay, dimmed, and with them the scroll position.
    body.ariaBusy = String(!page.subscriptions);
    if (!page.subscriptions) return;
    const [all, old] = [page.subscriptions, rows];
    rows = new Map(all.map(({ id }) => [id, old.get(id) ?? h("tr")]));
    old.forEach((row, id) => rows.has(id) || row.remove());
    [...rows.values()].forEach((row, at) => {
      fill(row, all[at] as Summary);
      if (body.children[at] !== row) body.insertBefore(row, body.children[at] ?? null);
    });
    // A button that is really disabled loses the focus.
    Object.assign(next, { ariaDisabled: page.next ? null : "true", value: page.next ?? "" });
    previous.ariaDisabled = starts.length > 1 ? null : "true";
  };
  const turn = (to: string[]): void => {
    [starts, previous.ariaDisabled, next.ariaDisabled] = [to, "true", "true"];
    void load();
  };
  filters.addEventListener("input", () => turn([""]));
  filters.addEventListener("submit", (event) => event.preventDefault());
  previous.addEventListener("click", () => previous.ariaDisabled || turn(starts.slice(0, -1)));
  next.addEventListener("click", () => next.ariaDisabled || turn([...starts, next.value]));
  // A server that has started again gives its ids anew.
  connection.onOpen(() => turn([""]));
  everySecond(load);
}
