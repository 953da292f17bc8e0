/**
 * A query's layout, for a page that has no Drizzle. The names and the nesting come from the query's selection.
 * Each column's conversion is found by trying it, which works alike for every version, codec and `mapWith`.
 */

import { Many, is } from "drizzle-orm";

import { type Field, KINDS, type Kind, type Layout } from "../layout.js";
import type { ListColumn } from "../spec.js";
import { LiveliteError } from "../values.js";
import type { Prepared } from "./prepare.js";

type Convert = (value: unknown) => unknown;

/** A column, an expression, an aliased one or a subquery. One of these holds its conversion. */
interface Source {
  mapFromDriverValue?: Convert;
  mapFromJsonValue?: Convert;
  decoder?: Source;
  sql?: Source;
  _?: Source;
}

/** An item of a selection. Version 1 has `key`, `isArray` and `codec`; earlier ones have `tsKey` and `relationTableTsKey`. */
interface Selected {
  field: Source;
  codec?: Convert;
  path?: string[];
  key?: string;
  tsKey?: string;
  selection?: Selected[];
  isArray?: boolean;
  relationTableTsKey?: string;
}

type Table = { relations: Record<string, unknown> } | undefined;

interface Relational {
  _toSQL?(): { query: { selection: Selected[] } };
  tableConfig?: Table;
  schema?: Record<string, Table>;
}

const bytes = (text: string): Uint8Array => new TextEncoder().encode(text);

/** A conversion is of a kind if it does to each of these values what that kind does. The first to fit counts. */
const samples = (): [Kind, unknown[]][] => [
  ["plain", [7, 1.5, "aB c", "[7]"]],
  ["plain", [bytes("aB c")]],
  ["json", ['{"a":[1,"B"]}']],
  ["json", [bytes('{"a":[1,"B"]}')]],
  ["boolean", [0, 1]],
  ["seconds", [1_700_000_000]],
  ["milliseconds", [1_700_000_000_123]],
  ["bigint", [7, "9007199254740993"]],
  ["bigint", [bytes("9007199254740993")]],
  ["text", [7, "aB c"]],
  ["number", [7, 1.5, "70"]],
];

function print(value: unknown): string {
  if (value instanceof Uint8Array) return `bytes ${value.join()}`;
  return `${typeof value} ${value instanceof Date} ${typeof value === "bigint" ? value : JSON.stringify(value)}`;
}

function kindOf(name: string, convert: (value: unknown) => unknown): Kind {
  const fits = (kind: Kind, value: unknown): boolean => {
    try {
      return print(convert(value)) === print(KINDS[kind](value));
    } catch {
      return false;
    }
  };
  const [kind] = samples().find(([kind, values]) => values.every((value) => fits(kind, value))) ?? [];
  if (kind) return kind;
  throw new LiveliteError(
    "bad_request",
    `the field ${name} has a conversion of its own, which a grant cannot describe: give the page the query`,
  );
}

function conversionOf({ field, codec = (value) => value }: Selected, isNested = false): Convert {
  const find = (source: Source | undefined): Source | undefined =>
    !source || source.mapFromDriverValue ? source : find(source.decoder ?? source.sql ?? source._);
  const decoder = find(field);
  if (isNested && field.mapFromJsonValue) return (value) => field.mapFromJsonValue?.(value);
  return (value) => (decoder?.mapFromDriverValue ?? KINDS.plain).call(decoder, codec(value));
}

/** `blank` is the row that has only NULLs, which shows the groups that come from an outer join. */
function ofFields(fields: readonly Selected[], blank: unknown): Layout {
  const layout: Layout = {};
  fields.forEach((item, at) => {
    const path = item.path ?? [];
    let [group, inBlank] = [layout, blank as Record<string, unknown> | null | undefined];
    for (const name of path.slice(0, -1)) {
      inBlank = inBlank?.[name] as typeof inBlank;
      group = ((group[name] ??= { group: {}, isOptional: inBlank === null }) as { group: Layout }).group;
    }
    group[path.at(-1) as string] = { at, kind: kindOf(path.join("."), conversionOf(item)) };
  });
  return layout;
}

function isList(item: Selected, table: Table): boolean {
  return item.key ? Boolean(item.isArray) : is(table?.relations[item.tsKey as string], Many);
}

function ofSelection(
  selection: readonly Selected[],
  table: Table,
  builder: Relational,
  isNested: boolean,
): Layout {
  const fieldOf = (item: Selected, position: number): [string, Field] => {
    const name = (item.key ?? item.tsKey) as string;
    // Version 1 nests objects, and earlier ones arrays.
    const at = isNested ? (item.key ?? position) : position;
    if (!item.selection?.length) return [name, { at, kind: kindOf(name, conversionOf(item, isNested)) }];
    const related = builder.schema?.[item.relationTableTsKey ?? ""];
    return [
      name,
      { at, isList: isList(item, table), nested: ofSelection(item.selection, related, builder, true) },
    ];
  };
  return Object.fromEntries(selection.map(fieldOf));
}

/** The lists that a relational query has by `with`. */
export function listColumns(query: object): ListColumn[] {
  const builder: Relational = query;
  return (builder._toSQL?.().query.selection ?? []).flatMap((item, at) =>
    item.selection?.length && isList(item, builder.tableConfig)
      ? [{ at, name: (item.key ?? item.tsKey) as string }]
      : [],
  );
}

export function describe(query: object, { fields = [], map }: Prepared): Layout {
  const builder: Relational = query;
  if (builder._toSQL)
    return ofSelection(builder._toSQL().query.selection, builder.tableConfig, builder, false);
  return ofFields(fields as Selected[], map(fields.map(() => null)));
}
