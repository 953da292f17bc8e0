/** Drizzle's queries as statements, with the types and values that running them would give. */

import { fillPlaceholders } from "drizzle-orm";

import { placesOf } from "./drizzle/columns.js";
import { describe, listColumns } from "./drizzle/describe.js";
import { prepare } from "./drizzle/prepare.js";
import type { ListColumn, QuerySpec } from "./spec.js";
import type { Params } from "./values.js";

export { driverOf } from "./drizzle/driver.js";
export { type Migrations, migrate } from "./drizzle/migrate.js";

type RowOf<Result> = Result extends readonly (infer R)[] ? R : NonNullable<Result>;

/** Takes a `select`, a `findMany`, a `findFirst` (which gives one row or none) or a write, and the values of any placeholders. */
export function fromDrizzle<Result>(
  query: PromiseLike<Result> & { prepare(): unknown },
  placeholders: Record<string, unknown> = {},
): QuerySpec<RowOf<Result>> & { sql: string } {
  const prepared = prepare(query);
  const { sql, params } = prepared.query;
  let lists: ListColumn[] | undefined;
  return {
    sql,
    lists: ({ sql: granted = sql } = {}) => (granted === sql ? (lists ??= listColumns(query)) : undefined),
    params: fillPlaceholders(params, placeholders) as Params,
    bindsReals: true,
    describe: () => describe(query, prepared),
    decode(rows, columns, { sql: granted = sql } = {}) {
      const places = granted === sql ? undefined : placesOf(sql, granted, columns);
      const arranged = places ? rows.map((row) => places.map((at) => row[at] ?? null)) : rows;
      return arranged.map((row) => prepared.map(row.map(prepared.fromEngine)) as RowOf<Result>);
    },
  };
}
