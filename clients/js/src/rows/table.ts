/** A result's rows as the server has sent them, and what an update makes of them. */

import type { Operation } from "../messages.js";
import type { Claims } from "../spec.js";
import type { WireValue } from "../values.js";
import { Chunked, Editor } from "./chunked.js";
import { type TextEdit, spliced } from "./splices.js";

export type WireRow = readonly WireValue[];

export interface Update {
  op: "update";
  at: number;
  row: WireRow;
  before: WireRow;
  /** By column, for the texts that have come as splices. */
  edits: Map<number, TextEdit[]> | undefined;
}

/** An operation that has been checked, with its whole row. */
export type Step =
  | { op: "insert"; at: number; row: WireRow }
  | { op: "delete"; at: number }
  | { op: "move"; from: number; to: number }
  | Update;

export interface Header {
  readonly columns: readonly string[];
  readonly key: readonly number[] | null;
  /** Those of the grant that the rows have come by. */
  readonly claims?: Claims;
}

/** It is replaced, never changed. */
export interface Table {
  readonly header: Header;
  readonly rows: Chunked<WireRow>;
  /** What has led to these rows from those before. */
  readonly delta?: { from: Chunked<WireRow>; steps: readonly Step[] };
}

export function isSame(one: unknown, other: unknown): boolean {
  return one === other || JSON.stringify(one) === JSON.stringify(other);
}

function fitting(row: WireRow, { columns }: Header): WireRow {
  if (row.length !== columns.length) throw new Error("a row does not fit the columns");
  return row;
}

export function tableOf(header: Header, rows: readonly WireRow[]): Table {
  for (const row of rows) fitting(row, header);
  return { header, rows: Chunked.of(rows) };
}

function updateOf(before: WireRow, { at, row, set, splice }: Extract<Operation, { op: "update" }>): Update {
  const [values, edits] = [row ?? before.slice(), splice && new Map<number, TextEdit[]>()];
  for (const [column, value] of set ?? []) values[column] = value;
  for (const [column, splices] of splice ?? []) {
    const [text, made] = spliced(values[column] as string, splices);
    values[column] = text;
    edits?.set(column, made);
  }
  return { op: "update", at, row: values, before, edits };
}

/** It throws if an operation does not fit the rows. */
export function patched(table: Table, operations: readonly Operation[]): Table {
  if (operations.length === 0) return table;
  const [{ header }, rows] = [table, new Editor(table.rows)];
  const find = (at: number, key: WireRow | undefined): WireRow => {
    const row = rows.get(at);
    const isIt = row && (!key || header.key?.every((column, place) => isSame(row[column], key[place])));
    if (!isIt) throw new Error("a delta is about a row that is not there");
    return row;
  };
  const insert = (at: number, row: WireRow): void => {
    if (!(at >= 0 && at <= rows.length)) throw new Error("a delta puts a row past the end");
    rows.insert(at, row);
  };
  const apply = (operation: Operation): Step => {
    switch (operation.op) {
      case "insert":
        insert(operation.at, fitting(operation.row, header));
        return operation;
      case "delete":
        find(operation.at, operation.key);
        rows.remove(operation.at);
        return operation;
      case "move":
        find(operation.from, operation.key);
        insert(operation.to, rows.remove(operation.from));
        return operation;
      case "update": {
        const update = updateOf(find(operation.at, operation.key), operation);
        rows.set(update.at, fitting(update.row, header));
        return update;
      }
      default:
        throw new Error("a delta has an unknown operation");
    }
  };
  const steps = operations.map(apply);
  return { header, rows: rows.finish(), delta: { from: table.rows, steps } };
}
