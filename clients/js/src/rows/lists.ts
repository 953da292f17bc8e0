/** Decodes just the elements that a splice has touched, in a column that holds a JSON array of nested rows. */

import type { ListColumn } from "../spec.js";
import { share, shareItems } from "./sharing.js";
import type { TextEdit } from "./splices.js";
import type { Update, WireRow } from "./table.js";

type Decoded = Record<string, unknown>;

/** Where each element of the array's text starts, and last where the text ends. An element has its `,` or `]`. */
type Starts = number[];

/** By a list that has been decoded. They are found at its first splice. */
const knownStarts = new WeakMap<unknown[], Starts>();

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},]/g;

/** The position after the `,` or `]` that ends the element at `start`. */
function endOf(text: string, start: number): number {
  TOKEN.lastIndex = start;
  for (let depth = 0; TOKEN.test(text);) {
    const last = text[TOKEN.lastIndex - 1];
    if (depth === 0 && (last === "," || last === "]")) return TOKEN.lastIndex;
    if (last === "[" || last === "{") depth++;
    else if (last === "]" || last === "}") depth--;
  }
  return text.length;
}

function startsOf(text: string): Starts {
  const starts = [1];
  for (let at = 1; at < text.length;) starts.push((at = endOf(text, at)));
  return starts;
}

/** A list in which the elements that have changed are yet to be filled in. */
interface Draft {
  items: unknown[];
  starts: Starts;
  /** The positions of those elements, and their texts. */
  places: number[];
  texts: string[];
  gone: unknown[];
}

/** An old element stays if no edit touches it, and the new text has an element's start in its place. */
function draftOf(old: unknown[], oldStarts: Starts, text: string, edits: readonly TextEdit[]): Draft {
  const draft: Draft = { items: [], starts: [1], places: [], texts: [], gone: [] };
  let [at, next, shift] = [1, 0, 0];
  const readUpTo = (end: number): void => {
    while (at < end) {
      const start = at;
      draft.places.push(draft.items.push(undefined) - 1);
      draft.starts.push((at = endOf(text, start)));
      draft.texts.push(text.slice(start, at - 1));
    }
  };
  for (let place = 0; place < old.length; place++) {
    const [start, end] = [oldStarts[place] as number, oldStarts[place + 1] as number];
    let edit = edits[next];
    for (; edit && edit.end <= start; edit = edits[++next]) shift += edit.length - (edit.end - edit.start);
    const isTouched = edit !== undefined && edit.start < end;
    if (!isTouched && at < start + shift) readUpTo(start + shift);
    if (isTouched || at !== start + shift) {
      draft.gone.push(old[place]);
    } else {
      draft.items.push(old[place]);
      draft.starts.push((at = end + shift));
    }
  }
  readUpTo(text.length);
  return draft;
}

function isList(text: unknown): text is string {
  return typeof text === "string" && text.length > "[]".length && text[0] === "[";
}

/** The row after `update`. `old` is what `decode` has made of the row before. */
export function decodeSpliced<R>(
  old: R,
  update: Update,
  lists: readonly ListColumn[],
  decode: (row: WireRow) => R,
): R {
  const [{ row, before, edits }, part, drafts] = [
    update,
    update.row.slice(),
    new Map<string, Draft | undefined>(),
  ];
  for (const { at, name } of lists) {
    const [items, was, text, made] = [(old as Decoded)[name], before[at], row[at], edits?.get(at)];
    if (!Array.isArray(items) || !isList(was) || !isList(text) || (!made && was !== text)) continue;
    const draft = made && draftOf(items, knownStarts.get(items) ?? startsOf(was), text, made);
    drafts.set(name, draft);
    part[at] = `[${draft?.texts.join() ?? ""}]`;
  }
  const next = decode(part) as Decoded;
  const fieldOf = ([name, value]: [string, unknown]): [string, unknown] => {
    const [was, draft] = [(old as Decoded)[name], drafts.get(name)];
    if (!draft) return [name, drafts.has(name) ? was : share(was, value)];
    shareItems(draft.gone, value as unknown[]).forEach(
      (item, at) => (draft.items[draft.places[at] as number] = item),
    );
    knownStarts.set(draft.items, draft.starts);
    return [name, draft.items];
  };
  return Object.fromEntries(Object.entries(next).map(fieldOf)) as R;
}
