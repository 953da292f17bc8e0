/** Runs what drizzle-kit has generated, and notes it in Drizzle's own table. */

import type { Client } from "../client.js";
import { LiveliteError, type Row } from "../values.js";

const APPLIED = "__drizzle_migrations";

export interface Migrations {
  /** The content of `meta/_journal.json`. From drizzle-kit 1.0 on, there is none. */
  journal?: { entries: readonly { when: number; tag: string }[] };
  /** Each file's SQL by its path, as `import.meta.glob` gives them: `…/TAG.sql`, or from 1.0 on `…/NAME/migration.sql`. */
  migrations: Readonly<Record<string, unknown>>;
}

interface Migration {
  name: string;
  when: number;
  sql: string;
  hash: string;
}

function nameOf(path: string): string {
  return path
    .replace(/(\/migration)?\.sql$/, "")
    .split("/")
    .at(-1) as string;
}

/** A folder's name starts with its time in UTC, as in `20260102030405_first`. */
function timeOf(name: string): number {
  const time = Date.parse(name.replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d).*/s, "$1-$2-$3T$4:$5:$6Z"));
  if (/^\d{14}/.test(name) && !Number.isNaN(time)) return time;
  throw new LiveliteError(
    "bad_request",
    `the name of the migration ${name} does not start with its time: give the journal too`,
  );
}

async function read({ journal, migrations }: Migrations): Promise<Migration[]> {
  const scripts = new Map(Object.entries(migrations).map(([path, sql]) => [nameOf(path), sql]));
  const entries = journal?.entries ?? [...scripts.keys()].sort().map((tag) => ({ tag, when: timeOf(tag) }));
  const one = async ({ tag, when }: { tag: string; when: number }): Promise<Migration> => {
    const sql = scripts.get(tag);
    if (typeof sql !== "string")
      throw new LiveliteError("not_found", `there is no SQL for the migration ${tag}`);
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(sql)));
    return {
      name: tag,
      when: Number(when),
      sql,
      hash: Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join(""),
    };
  };
  return Promise.all(entries.map(one));
}

/** The migration that a row of the table stands for. Version 1 has its name, and has cut its time to the second. */
function appliedAs(row: Row, all: readonly Migration[]): Migration | undefined {
  const time = Number(row.created_at);
  const inSecond = all.filter(({ when }) => when === time || when === time - (time % 1000));
  return (
    all.find(({ name }) => name === row.name) ??
    (typeof row.name === "string"
      ? undefined
      : ([...inSecond, ...all].find(({ hash }) => hash === row.hash) ?? inSecond[0]))
  );
}

/** Runs each migration that the database lacks, also one that is older than the last it has, as one transaction. */
export async function migrate(client: Client, given: Migrations): Promise<void> {
  const run = async (): Promise<void> => {
    const [all, hasNames] = [await read(given), !given.journal];
    const table = `CREATE TABLE IF NOT EXISTS ${APPLIED} (id INTEGER PRIMARY KEY, hash TEXT NOT NULL, created_at NUMERIC`;
    const { rows } = await client.execute({
      sql: `${table}${hasNames ? ", name TEXT, applied_at TEXT" : ""}); SELECT * FROM ${APPLIED}`,
    });
    const names = await client.query({
      sql: `SELECT 1 FROM pragma_table_info('${APPLIED}') WHERE name = 'name'`,
    });
    const applied = new Set(rows.map((row) => appliedAs(row, all)));
    const scriptOf = ({ name, when, sql, hash }: Migration): string => {
      const [columns, values] =
        names.length > 0
          ? [", name, applied_at", `, '${name.replaceAll("'", "''")}', '${new Date().toISOString()}'`]
          : ["", ""];
      return `${sql}\n; INSERT INTO ${APPLIED} (hash, created_at${columns}) VALUES ('${hash}', ${when}${values});`;
    };
    const missing = all.filter((migration) => !applied.has(migration));
    if (missing.length > 0) await client.migrate(missing.map(scriptOf).join("\n"));
  };
  // Two tabs may start at once. Node 20 has no locks, and no tabs.
  await (globalThis.navigator?.locks?.request("livelite/drizzle migrations", run) ?? run());
}
