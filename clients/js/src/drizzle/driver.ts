/** Lets Drizzle run its own queries through a client. */

import type { Client } from "../client.js";
import type { Statement, Writes } from "../spec.js";
import { LiveliteError, type Params, asDriverWould } from "../values.js";

type Method = "run" | "all" | "values" | "get";
/* eslint-disable @typescript-eslint/no-explicit-any -- as Drizzle declares them */
type Answer = { rows: any[] };
type Request = { sql: string; params: any[]; method: Method };
/* eslint-enable @typescript-eslint/no-explicit-any */

function statementOf({ sql, params }: Request): Statement<unknown, Writes> {
  if (/^\s*(begin|commit|rollback)\b/i.test(sql))
    throw new LiveliteError(
      "forbidden",
      "a transaction cannot stay open between requests: use db.batch([…]), which is one transaction",
    );
  return {
    sql,
    params: params as Params,
    bindsReals: true,
    decode: (rows) => rows.map((row) => row.map(asDriverWould)),
  };
}

function answerOf({ method }: Request, rows: unknown[]): Answer {
  return { rows: (method === "get" ? rows[0] : rows) as unknown[] };
}

/** The first two arguments for `drizzle` of `drizzle-orm/sqlite-proxy`: `drizzle(...driverOf(live), { schema })`. */
export function driverOf(
  client: Client,
): [
  (sql: string, params: unknown[], method: Method) => Promise<Answer>,
  (batch: Request[]) => Promise<Answer[]>,
] {
  const one = async (sql: string, params: unknown[], method: Method): Promise<Answer> => {
    const [request, isRead] = [{ sql, params, method }, /^\s*select\b/i.test(sql)];
    const statement = statementOf(request);
    return answerOf(
      request,
      isRead ? await client.query(statement as Statement<unknown>) : (await client.execute(statement)).rows,
    );
  };
  const many = async (batch: Request[]): Promise<Answer[]> => {
    const { results } = await client.execute({ writes: batch.map(statementOf) });
    return batch.map((request, at) => answerOf(request, results[at]?.rows ?? []));
  };
  return [one, many];
}
