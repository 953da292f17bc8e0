/** Typed rows for a page that imports only the types of its back end's queries, and neither the ORM nor the schema. */

import { applyLayout, listsOf } from "./layout.js";
import type { Decode, QuerySpec } from "./spec.js";
import type { Row } from "./values.js";

/** The back end's queries by name. Each takes the user, whom the back end knows, and then the page's arguments. */
type Definitions = Record<string, (user: never, ...args: never[]) => unknown>;

type ArgumentsOf<Define> = Define extends (user: never, ...args: infer A) => unknown ? A : never;
type RowOf<Query> = Query extends { decode?: Decode<infer R> } ? (unknown extends R ? Row : R) : Row;

export type Granted<All extends Definitions> = <N extends keyof All & string>(
  name: N,
  ...args: ArgumentsOf<All[N]>
) => QuerySpec<RowOf<Awaited<ReturnType<All[N]>>>>;

const decode: Decode<unknown> = (rows, columns, { layout } = {}) => {
  if (!layout) throw new Error("the grant was signed without `typed: true`");
  if (layout !== "columns") return rows.map((row) => applyLayout(layout, row));
  return rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
};

/**
 * `fetchGrant` asks the back end for the grant of a query. The arguments have to be JSON.
 *
 *     import type { queries } from "./server.js";
 *     const granted = grantedQueries<typeof queries>((name, args) => post("/grant", { name, args }));
 *     const { rows } = useLiveQuery(granted("comments", issue.id));
 */
export function grantedQueries<All extends Definitions>(
  fetchGrant: (name: keyof All & string, args: unknown[]) => string | Promise<string>,
): Granted<All> {
  return (name, ...args) => ({
    grant: () => fetchGrant(name, args),
    grantKey: JSON.stringify([name, args]),
    decode: decode as Decode<never>,
    lists: ({ layout } = {}) => (typeof layout === "object" ? listsOf(layout) : undefined),
  });
}
