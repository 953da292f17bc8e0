/** What the application asks for, and its form in a request. */

import { queryOf } from "./granting.js";
import type { Layout } from "./layout.js";
import { type Params, type Row, type Value, encodeParams } from "./values.js";

/** A signed query from your back end, or what fetches a fresh one. It is fetched again before it expires. */
export type Grant = string | (() => string | Promise<string>);

/** What a grant says of its rows. */
export interface Claims {
  sql?: string;
  /** With `"columns"`, a row has the columns' own names and values. */
  layout?: Layout | "columns";
}

/** Makes the application's rows out of SQLite's: one for each, in order. */
export type Decode<R> = (
  rows: readonly (readonly Value[])[],
  columns: readonly string[],
  grant?: Claims,
) => R[] | Promise<R[]>;

/** A column that holds a JSON array, of whose elements `decode` makes the list `name`, one by one and at once. */
export interface ListColumn {
  at: number;
  name: string;
}

/* eslint-disable @typescript-eslint/no-empty-object-type -- `livelite types` fills them in */
/** The server's named queries, each with its `params` and its `row`. While it is empty, any name compiles. */
export interface Queries {}
/** The same for its named writes. */
export interface Writes {}
/** The same for its shapes. */
export interface Shapes {}
/** The row of each table on a device. */
export interface Tables {}
/* eslint-enable @typescript-eslint/no-empty-object-type */

type ParamsOf<All, N extends keyof All> = All[N] extends { params: infer P extends Params } ? P : never;
export type RowOf<All, N extends keyof All> = All[N] extends { row: infer R } ? R : never;

/** One of `All` by name, with its parameters. Those can be left out if none is required. */
export type Call<All, N extends keyof All> = { name: N; sql?: never; grant?: never } & (Record<
  string,
  never
> extends ParamsOf<All, N>
  ? { params?: ParamsOf<All, N> }
  : { params: ParamsOf<All, N> });

export type AnyCall<All> = [keyof All] extends [never]
  ? { name: string; sql?: never; grant?: never; params?: Params }
  : { [N in keyof All]: Call<All, N> }[keyof All];

/** SQL, the name of one of the server's statements, or a grant. Beside a grant, SQL and its parameters are not sent. */
export type Statement<R = Row, All = Queries> = (
  | { sql: string; name?: never; grant?: Grant; params?: Params }
  | AnyCall<All>
  | { grant: Grant; sql?: never; name?: never; params?: Params }
) & {
  decode?: Decode<R>;
  /** Whole numbers bind as REAL, as better-sqlite3 binds them. The ORM adapters set it. */
  bindsReals?: boolean;
  /** Says what `decode` does, for a typed grant. The ORM adapters set it. */
  describe?: () => Claims["layout"];
  /** Lets a change to a nested list be decoded without the rest of the list. The ORM adapters set it. */
  lists?: (grant?: Claims) => readonly ListColumn[] | undefined;
};

export type NamedQuery<N extends keyof Queries> = Call<Queries, N> & QueryOptions & { arrays?: false };

export type QuerySpec<R = Row> = Statement<R> & QueryOptions;

export interface QueryOptions {
  /** One SQL expression on the result's columns. */
  filter?: string;
  /** Columns that you know to be unique. */
  key?: readonly string[];
  /** After a change, wait this long and get the net effect. */
  windowMs?: number;
  label?: string;
  /** Names the query that a `grant` function fetches, as SQL beside the function would. */
  grantKey?: string;
  /** Rows are arrays and not objects, so column names may repeat. */
  arrays?: boolean;
  /** @internal Rows are as the server has sent them. */
  isRaw?: boolean;
}

export function fieldsOf({ sql, name, params, grant, bindsReals }: Statement<unknown>): { params?: object } {
  return grant ? {} : ({ sql, name, params: encodeParams(params, bindsReals) } as { params: object });
}

export function optionsOf({ filter, key, windowMs, label }: QuerySpec<unknown>): object {
  return { filter, key, window_ms: windowMs, label };
}

const numbers = new WeakMap<object, number>();
let lastNumber = 0;

function numberOf(grant: object): number {
  if (!numbers.has(grant)) numbers.set(grant, ++lastNumber);
  return numbers.get(grant) as number;
}

/** Has a function count as another that fetches the same query. */
export function standIn<F extends object>(grant: F, original: object): F {
  numbers.set(grant, numberOf(original));
  return grant;
}

/** A function that fetches a grant is known by the SQL or the key beside it, so that it may be made anew at each render. */
function identify({ grant, sql, grantKey }: QuerySpec<unknown>): unknown {
  if (typeof grant !== "function") return grant;
  return sql || grantKey !== undefined ? [grantKey] : numberOf(grant);
}

/** The same for queries that differ only in their parameters. */
export function shapeOf(spec: QuerySpec<unknown>): string {
  return JSON.stringify([
    spec.sql,
    spec.name,
    identify(spec),
    optionsOf(spec),
    Boolean(spec.arrays || spec.decode),
  ]);
}

/** The same for equal queries. */
export function textOf(spec: QuerySpec<unknown>): string {
  return shapeOf(spec) + JSON.stringify(encodeParams(spec.params, spec.bindsReals));
}

/** The same for equal queries on any page. A function that has no key is known only to this page. */
export function storedTextOf(spec: QuerySpec<unknown>): string | undefined {
  if (typeof spec.grant === "string")
    return textOf({ ...spec, grant: queryOf(spec.grant) } as QuerySpec<unknown>);
  return typeof identify(spec) === "number" ? undefined : textOf(spec);
}
