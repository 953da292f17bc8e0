/** How an ORM makes a row's object of SQLite's values, as data that a grant can carry. */

import type { Value } from "./values.js";

function textOf(value: unknown): string {
  return value instanceof Uint8Array ? new TextDecoder().decode(value) : String(value);
}

/** The conversions that a page can carry out without the ORM. */
export const KINDS = {
  plain: (value: unknown): unknown => value,
  number: (value: unknown): unknown => Number(value),
  text: (value: unknown): unknown => String(value),
  boolean: (value: unknown): unknown => Number(value) === 1,
  seconds: (value: unknown): unknown => new Date(Number(value) * 1000),
  milliseconds: (value: unknown): unknown => new Date(Number(value)),
  json: (value: unknown): unknown => JSON.parse(textOf(value)),
  bigint: (value: unknown): unknown => BigInt(textOf(value)),
};

export type Kind = keyof typeof KINDS;

/** Where a field's value stands: its position in an array, or its name in a nested JSON object. */
export type Place = number | string;

export type Field =
  | { at: Place; kind: Kind }
  /** JSON that holds one nested row, or a list of them. */
  | { at: Place; nested: Layout; isList: boolean }
  /** Columns of the same row. Those of an outer join are together `null` when each is. */
  | { group: Layout; isOptional: boolean };

export type Layout = { [name: string]: Field };

/** The row's own fields that are lists of nested rows. */
export function listsOf(layout: Layout): { at: number; name: string }[] {
  return Object.entries(layout).flatMap(([name, field]) =>
    "nested" in field && field.isList ? [{ at: Number(field.at), name }] : [],
  );
}

export function applyLayout(
  layout: Layout,
  values: readonly Value[] | Record<Place, unknown>,
): Record<string, unknown> {
  const read = (field: Field): unknown => {
    if ("group" in field) {
      const group = applyLayout(field.group, values);
      return field.isOptional && Object.values(group).every((value) => value === null) ? null : group;
    }
    const value = (values as Record<Place, unknown>)[field.at] ?? null;
    if (value === null) return null;
    if ("kind" in field) return KINDS[field.kind](value);
    const inner = typeof value === "string" ? JSON.parse(value) : value;
    return field.isList
      ? inner.map((row: []) => applyLayout(field.nested, row))
      : inner && applyLayout(field.nested, inner);
  };
  return Object.fromEntries(Object.entries(layout).map(([name, field]) => [name, read(field)]));
}
