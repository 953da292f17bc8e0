/** A table's rows as the application gets them. Only the rows that an update has brought are decoded. */

import type { QuerySpec } from "../spec.js";
import { decode, rowMaker } from "../values.js";
import { Chunked, Editor } from "./chunked.js";
import { decodeSpliced } from "./lists.js";
import { share, shareItems } from "./sharing.js";
import { type Header, type Step, type Table, type WireRow, isSame } from "./table.js";

export interface View<R> {
  readonly table: Table;
  readonly rows: Chunked<R>;
  /** After a delta: the rows before, and those that have gone and come. A row that has changed is among both. */
  readonly change?: { from: Chunked<R>; gone: readonly R[]; come: readonly R[] };
}

type Soon<T> = T | Promise<T>;

function after<T, U>(value: Soon<T>, next: (value: T) => U): Soon<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

const makers = new WeakMap<Header, (row: WireRow) => unknown>();

function decodeAll<R>(spec: QuerySpec<R>, header: Header, rows: readonly WireRow[]): Soon<readonly R[]> {
  if (spec.isRaw) return rows as readonly R[];
  if (spec.arrays || spec.decode) {
    const values = rows.map((row) => row.map(decode));
    return spec.decode && rows.length > 0
      ? spec.decode(values, header.columns, header.claims)
      : (values as R[]);
  }
  if (!makers.has(header)) makers.set(header, rowMaker(header.columns));
  return rows.map(makers.get(header) as (row: WireRow) => R);
}

/** The view of `table`, which has the objects of the view `before` wherever they still hold. */
export function viewOf<R>(table: Table, spec: QuerySpec<R>, before: View<R> | undefined): Soon<View<R>> {
  if (before && table.delta?.from === before.table.rows)
    return follow(before, table, table.delta.steps, spec);
  if (before && isSame(before.table.header, table.header)) return match(before, table, spec);
  return after(decodeAll(spec, table.header, table.rows.toArray()), (rows) => ({
    table,
    rows: Chunked.of(rows),
  }));
}

function follow<R>(before: View<R>, table: Table, steps: readonly Step[], spec: QuerySpec<R>): Soon<View<R>> {
  const { header } = table;
  const lists = steps.some((step) => step.op === "update" && step.edits)
    ? spec.lists?.(header.claims)
    : undefined;
  const [inserted, updated]: [WireRow[], WireRow[]] = [[], []];
  for (const step of steps) {
    if (step.op === "insert") inserted.push(step.row);
    else if (step.op === "update" && !(lists && step.edits)) updated.push(step.row);
  }
  const decodeOne = (row: WireRow): R => (decodeAll(spec, header, [row]) as R[])[0] as R;
  return after(decodeAll(spec, header, inserted.concat(updated)), (made) => {
    const rows = new Editor(before.rows);
    const [gone, come]: [R[], R[]] = [[], []];
    let [fresh, nextInsert, nextUpdate] = [made, 0, inserted.length];
    for (const step of steps) {
      if (step.op === "delete") {
        gone.push(rows.remove(step.at));
      } else if (step.op === "move") {
        rows.insert(step.to, rows.remove(step.from));
      } else if (step.op === "insert") {
        // Without a key, a changed row may come as a delete and an insert.
        if (nextInsert === 0 && spec.decode && gone.length > 0)
          fresh = shareItems(gone, made.slice(0, inserted.length));
        const row = fresh[nextInsert++] as R;
        rows.insert(step.at, row);
        come.push(row);
      } else {
        const old = rows.get(step.at) as R;
        let row: R;
        if (lists && step.edits) row = decodeSpliced(old, step, lists, decodeOne);
        else row = spec.decode ? share(old, made[nextUpdate++] as R) : (made[nextUpdate++] as R);
        rows.set(step.at, row);
        gone.push(old);
        come.push(row);
      }
    }
    return { table, rows: rows.finish(), change: { from: before.rows, gone, come } };
  });
}

/** After a snapshot, rows are known again by their values. */
function match<R>(before: View<R>, table: Table, spec: QuerySpec<R>): Soon<View<R>> {
  const [old, values, spare] = [before.rows.toArray(), table.rows.toArray(), new Map<string, number[]>()];
  const oldValues = before.table.rows.toArray();
  for (let at = old.length - 1; at >= 0; at--) {
    const text = JSON.stringify(oldValues[at]);
    if (!spare.get(text)?.push(at)) spare.set(text, [at]);
  }
  const partners = values.map((row) => spare.get(JSON.stringify(row))?.pop());
  if (partners.length === old.length && partners.every((partner, at) => partner === at))
    return { table, rows: before.rows };
  const unknown = values.filter((_, at) => partners[at] === undefined);
  return after(decodeAll(spec, table.header, unknown), (made) => {
    const gone = spec.decode ? [...spare.values()].flat().sort((one, other) => one - other) : [];
    const fresh = (
      gone.length > 0
        ? shareItems(
            gone.map((at) => old[at] as R),
            made,
          )
        : made
    ).values();
    const rows = partners.map((partner) => (partner === undefined ? fresh.next().value : old[partner]) as R);
    return { table, rows: Chunked.of(rows) };
  });
}
