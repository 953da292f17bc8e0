/** A result as a table. Only the rows in view exist; changed cells flash, and moved rows slide. */

import type { LiveState, Value } from "../src/index.js";
import { h } from "./dom.js";

const ROW_HEIGHT = 26;
const ROWS_IN_VIEW = 30;
const MAX_TEXT = 300;

interface Line {
  element: HTMLElement;
  values: Value[];
}

function text(value: Value): string {
  if (value instanceof Uint8Array)
    return `x'${Array.from(value.subarray(0, MAX_TEXT), (byte) => byte.toString(16).padStart(2, "0")).join("")}'`;
  return value === null ? "NULL" : String(value).slice(0, MAX_TEXT);
}

function kind(value: Value | undefined): string {
  return typeof value === "string" ? "" : typeof value === "object" ? "faint" : "number";
}

function flash(element: Element, colour: string): void {
  element.animate([{ backgroundColor: `var(${colour})` }, { backgroundColor: "transparent" }], {
    duration: 1400,
    easing: "ease-in",
  });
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
  private state: LiveState<Value[]> | undefined;

  constructor() {
    this.element.addEventListener("scroll", () => this.draw(false));
  }

  show(state: LiveState<Value[]>): void {
    const before = this.state;
    this.state = state;
    const isFresh = JSON.stringify(before?.columns) !== JSON.stringify(state.columns);
    if (isFresh) {
      this.lines.clear();
      this.body.replaceChildren();
    }
    if (isFresh || before?.rows.length === 0) this.drawHead(state);
    this.body.style.height = `${state.rows.length * ROW_HEIGHT}px`;
    this.element.ariaRowCount = String(state.rows.length + 1);
    this.draw(!isFresh, before?.rows.length === state.rows.length);
  }

  private drawHead({ columns, rows }: LiveState<Value[]>): void {
    const widths = columns.map((name, at) =>
      Math.min(
        40,
        3 + Math.max(name.length, ...rows.slice(0, 50).map((row) => text(row[at] ?? null).length)),
      ),
    );
    this.element.style.setProperty(
      "--columns",
      widths.map((width) => `minmax(${width}ch, ${width}fr)`).join(" "),
    );
    this.element.style.setProperty("--width", `${widths.reduce((a, b) => a + b, 0)}ch`);
    this.head.replaceChildren(
      ...columns.map((name, at) =>
        h("div", { role: "columnheader", title: name, className: kind(rows[0]?.[at] ?? "") }, name),
      ),
    );
  }

  private draw(isNews: boolean, isSameLength = false): void {
    const { rows = [], key = null } = this.state ?? {};
    const first = Math.max(
      0,
      Math.min(Math.floor(this.element.scrollTop / ROW_HEIGHT) - 5, rows.length - ROWS_IN_VIEW),
    );
    const shown = rows.slice(first, first + ROWS_IN_VIEW);
    const identities = shown.map((row) =>
      key ? JSON.stringify(key.map((at) => [typeof row[at], String(row[at])])) : row,
    );
    const gone = [...this.lines]
      .filter(([identity]) => !identities.includes(identity as string))
      .map(([, line]) => line);
    const lines = shown.map((values, at): [unknown, Line] => {
      // Without a key, a row that takes another's place is taken to be that row, changed.
      const known = this.lines.get(identities[at]) ?? (!key && isSameLength ? gone.shift() : undefined);
      const element =
        known?.element ??
        h("div", { className: "line", role: "row" }, ...values.map(() => h("div", { role: "cell" })));
      values.forEach((value, column) => {
        const cell = element.children[column] as HTMLElement;
        if (known && text(known.values[column] ?? null) === text(value)) return;
        Object.assign(cell, { textContent: text(value), title: text(value), className: kind(value) });
        if (known) flash(cell, "--changed");
      });
      element.style.transform = `translateY(${(first + at) * ROW_HEIGHT}px)`;
      element.ariaRowIndex = String(first + at + 2);
      if (!known) this.body.append(element);
      if (!known && isNews) flash(element, "--added");
      return [identities[at], { element, values }];
    });
    gone.forEach((line) => line.element.remove());
    this.lines = new Map(lines);
  }
}
