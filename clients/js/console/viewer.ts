/** One value in full. */

import type { WireValue } from "../src/values.js";
import { count, find } from "./dom.js";
import { kindOf, textOf } from "./values.js";

export function view(column: string, value: WireValue): void {
  const [dialog, kind, text] = [find<HTMLDialogElement>("#value"), kindOf(value), textOf(value)];
  const sizes = {
    text: count([...text].length, "character"),
    blob: count((text.length - "x''".length) / 2, "byte"),
  };
  find("h2", dialog).textContent = column;
  find(".faint", dialog).textContent = kind === "text" || kind === "blob" ? `${kind}, ${sizes[kind]}` : kind;
  find("pre", dialog).textContent = text;
  dialog.showModal();
}
