/** The tables and views, kept live like any other query. */

import type { Client } from "../src/index.js";
import { find, h } from "./dom.js";

const TABLES = `SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')
  AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_livelite*' ORDER BY name`;

export function showSchema(client: Client, open: (title: string, sql: string) => void): void {
  const entry = (name: string, isOpen: boolean): HTMLElement => {
    const list = h("ul");
    const onclick = (): void => open(name, `SELECT * FROM "${name.replaceAll('"', '""')}"`);
    const details = h(
      "details",
      { open: isOpen },
      h("summary", {}, name),
      list,
      h("button", { onclick, ariaLabel: `Watch ${name}` }, "Watch"),
    );
    details.addEventListener("toggle", async () => {
      const columns = await client
        .query({ sql: "SELECT name, type FROM pragma_table_info(?)", params: [name] })
        .catch(() => []);
      list.replaceChildren(
        ...columns.map((column) =>
          h(
            "li",
            {},
            String(column.name),
            h("span", { className: "faint" }, String(column.type).toLowerCase()),
          ),
        ),
      );
    });
    return details;
  };
  client.subscribe<{ name: string }>({ sql: TABLES, label: "Schema" }, (tables) => {
    const entries = tables.map((table) => entry(table.name, tables.length <= 4));
    find("#schema").replaceChildren(
      ...(entries.length > 0 ? entries : [h("p", { className: "faint" }, "No tables yet.")]),
    );
  });
}
