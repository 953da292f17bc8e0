/** Lets Drizzle run its own queries and migrations through a client. */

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

const APPLIED = "__drizzle_migrations";

/** What drizzle-kit has generated. */
export interface Migrations {
  /** The content of `meta/_journal.json`. */
  journal: { entries: readonly { when: number; tag: string }[] };
  /** Each file's SQL, by any path that ends in its name, as `import.meta.glob` gives them. */
  migrations: Readonly<Record<string, unknown>>;
}

/** Runs the migrations that the database lacks, as one transaction, and notes them in Drizzle's own table. */
export async function migrate(client: Client, { journal, migrations }: Migrations): Promise<void> {
  const scriptOf = async ({ when, tag }: Migrations["journal"]["entries"][number]): Promise<string> => {
    const [, sql] =
      Object.entries(migrations).find(
        ([path]) =>
          path
            .split("/")
            .at(-1)
            ?.replace(/\.sql$/, "") === tag,
      ) ?? [];
    if (typeof sql !== "string")
      throw new LiveliteError("not_found", `there is no SQL for the migration ${tag}`);
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(sql)));
    const hash = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return `${sql}\n; INSERT INTO ${APPLIED} (hash, created_at) VALUES ('${hash}', ${Number(when)});`;
  };
  const run = async (): Promise<void> => {
    const sql = `CREATE TABLE IF NOT EXISTS ${APPLIED} (id INTEGER PRIMARY KEY, hash TEXT NOT NULL, created_at NUMERIC);
      SELECT max(created_at) AS last FROM ${APPLIED}`;
    const last = Number((await client.execute({ sql })).rows[0]?.last ?? -1);
    const scripts = await Promise.all(journal.entries.filter(({ when }) => when > last).map(scriptOf));
    if (scripts.length > 0) await client.migrate(scripts.join("\n"));
  };
  // Two tabs may start at once. Node 20 has no locks, and no tabs.
  await (globalThis.navigator?.locks?.request("livelite/drizzle migrations", run) ?? run());
}
