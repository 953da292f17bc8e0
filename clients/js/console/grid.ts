/** A result as a table. Only the rows in view exist, and those in which a selection starts and ends; changed cells flash, and moved rows slide. */

import type { Header, WireRow } from "../src/rows/table.js";
import type { WireValue } from "../src/values.js";
import { h } from "./dom.js";
import { kindOf, textOf } from "./values.js";
import { view } from "./viewer.js";

const ROW_HEIGHT = 26;
const ROWS_IN_VIEW = 30;
/** In characters. */
const MAX_TEXT = 300;
const MAX_WIDTH = 40;

type Table = Header & { readonly rows: readonly WireRow[] };

interface Line {
  element: HTMLElement;
  values: readonly WireValue[];
  /** Its row's position in the result. */
  at: number;
}

function brief(value: WireValue): string {
  const text = textOf(value, MAX_TEXT + 1);
  return (text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text).replace(/\r\n?|\n/g, "↵");
}

/** As spreadsheets read it: whole values, with tabs between them. */
function tabulate(rows: readonly (readonly WireValue[])[]): string {
  const field = (text: string): string =>
    /^"|[\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  return rows.map((values) => values.map((value) => field(textOf(value))).join("\t")).join("\n");
}

function flash(element: Element, colour: string): void {
  element.getAnimations().forEach((animation) => animation instanceof CSSTransition || animation.cancel());
  element.animate([{ backgroundColor: `var(${colour})`, offset: 0 }], { duration: 1400, easing: "ease-in" });
}

export class Grid {
  private readonly head = h("div", { className: "line head", role: "row" });
  private readonly body = h("div", { className: "body", role: "rowgroup" });
  readonly element = h(
    "div",
    { className: "grid", role: "table", tabIndex: 0, ariaLabel: "Result" },
    this.head,
    this.body,
  );
  private lines = new Map<unknown, Line>();
  private table: Table = { columns: [], key: null, rows: [] };
  private next: Table | undefined;
  /** In characters. They grow to fit what comes into view, and never shrink. */
  private widths: number[] = [];

  constructor() {
    this.element.addEventListener("scroll", () => this.draw(false));
    this.body.addEventListener(
      "click",
      ({ target }) => getSelection()?.isCollapsed !== false && this.open(target),
    );
    this.body.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      this.open(event.target);
    });
    this.element.addEventListener("keydown", (event) => {
      if (event.key !== "a" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      getSelection()?.selectAllChildren(this.element);
    });
    this.element.addEventListener("copy", (event) => this.copy(event));
  }

  /** However often it is called, it draws once a frame. */
  show(table: Table): void {
    if (!this.next) requestAnimationFrame(() => this.takeNext());
    this.next = table;
  }

  /** All the rows, under their columns' names. */
  text(): string {
    return tabulate([this.table.columns, ...this.table.rows]);
  }

  private takeNext(): void {
    const before = this.table;
    [this.table, this.next] = [this.next ?? before, undefined];
    const { columns, rows } = this.table;
    const isFresh = JSON.stringify(before.columns) !== JSON.stringify(columns);
    if (isFresh) {
      this.lines.clear();
      this.body.replaceChildren();
      this.head.replaceChildren(
        ...columns.map((name) => h("div", { role: "columnheader", title: name }, name)),
      );
      this.widths = columns.map((name) => Math.min(name.length, MAX_WIDTH));
    }
    this.body.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.element.ariaRowCount = String(rows.length + 1);
    this.draw(!isFresh && before.rows.length > 0, before.rows.length === rows.length);
  }

  private draw(isNews: boolean, isSameLength = false): void {
    const { rows, key } = this.table;
    const first = Math.max(
      0,
      Math.min(Math.floor(this.element.scrollTop / ROW_HEIGHT) - 5, rows.length - ROWS_IN_VIEW),
    );
    const inView = rows.slice(first, first + ROWS_IN_VIEW).map((_, at) => first + at);
    const positions = [...new Set([...inView, ...this.selectionEnds()])].sort((a, b) => a - b);
    const shown = positions.map((at) => rows[at] as WireRow);
    const identities = shown.map((values) => this.identify(values));
    const gone = [...this.lines]
      .filter(([identity]) => !identities.includes(identity))
      .map(([, line]) => line);
    const lines = shown.map((values, at) => {
      // Without a key, a row that takes another's place is taken to be that row, changed.
      const known = this.lines.get(identities[at]) ?? (!key && isSameLength ? gone.shift() : undefined);
      const element = this.fill(known, values);
      const position = positions[at] as number;
      element.style.transform = `translateY(${position * ROW_HEIGHT}px)`;
      element.ariaRowIndex = String(position + 2);
      if (!known && isNews) flash(element, "--added");
      return { element, values, at: position };
    });
    gone.forEach((line) => line.element.remove());
    // Selections and screen readers go by the order in the document.
    lines.forEach(({ element }, at) => {
      if (this.body.children[at] !== element) this.body.insertBefore(element, this.body.children[at] ?? null);
    });
    this.lines = new Map(lines.map((line, at) => [identities[at], line]));
    this.layOut(shown[0]);
  }

  private identify(values: readonly WireValue[]): unknown {
    const { key } = this.table;
    return key ? JSON.stringify(key.map((at) => values[at])) : values;
  }

  /** Where the rows in which the selection starts and ends are now. A selection would shrink if they were taken away. */
  private selectionEnds(): number[] {
    const [selection, { rows }] = [getSelection(), this.table];
    const ends = [selection?.anchorNode ?? null, selection?.focusNode ?? null];
    return [...this.lines]
      .filter(([, line]) => ends.some((end) => line.element.contains(end)))
      .map(([identity, { at }]) => {
        const isIt = (row: WireRow | undefined): boolean => !!row && this.identify(row) === identity;
        return isIt(rows[at]) ? at : rows.findIndex(isIt);
      })
      .filter((at) => at >= 0);
  }

  private fill(known: Line | undefined, values: readonly WireValue[]): HTMLElement {
    const element =
      known?.element ??
      h("div", { className: "line", role: "row" }, ...values.map(() => h("div", { role: "cell" })));
    values.forEach((value, column) => {
      const old = known?.values[column];
      if (known && (old === value || JSON.stringify(old) === JSON.stringify(value))) return;
      const [cell, text] = [element.children[column] as HTMLElement, brief(value)];
      Object.assign(cell, {
        textContent: text,
        className: kindOf(value),
        title: `${kindOf(value)}: click to see it whole`,
      });
      cell.tabIndex = text.length > MAX_WIDTH || text.includes("↵") ? 0 : -1;
      this.widths[column] = Math.max(this.widths[column] ?? 0, Math.min(text.length, MAX_WIDTH));
      if (known) flash(cell, "--changed");
    });
    return element;
  }

  private layOut(firstRow: readonly WireValue[] = []): void {
    const widths = this.widths.map((width) => width + 2.5);
    this.element.style.setProperty(
      "--columns",
      widths.map((width) => `minmax(${width}ch, ${width}fr)`).join(" "),
    );
    this.element.style.setProperty("--width", `${widths.reduce((a, b) => a + b, 0)}ch`);
    firstRow.forEach((value, at) =>
      this.head.children[at]?.classList.toggle("number", /integer|real/.test(kindOf(value))),
    );
  }

  private open(cell: EventTarget | null): void {
    for (const { element, values } of this.lines.values()) {
      const at = [...element.children].indexOf(cell as Element);
      if (at >= 0) view(this.table.columns[at] ?? "", values[at] ?? null);
    }
  }

  /** A selection of more than one cell is copied as whole rows, with those that are out of view. */
  private copy(event: ClipboardEvent): void {
    const selection = getSelection();
    if (!selection || (selection.anchorNode instanceof Text && selection.anchorNode === selection.focusNode))
      return;
    const selected = [...this.lines.values()].filter((line) => selection.containsNode(line.element, true));
    const [first, last, range] = [selected[0], selected.at(-1), selection.getRangeAt(0)];
    if (!first || !last) return;
    const start = this.body.contains(range.startContainer) ? first.at : 0;
    const end = this.body.contains(range.endContainer) ? last.at + 1 : undefined;
    event.clipboardData?.setData("text/plain", tabulate(this.table.rows.slice(start, end)));
    event.preventDefault();
  }
}
