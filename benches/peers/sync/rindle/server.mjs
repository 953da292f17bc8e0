import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { createRindleApiServer, registerQueries, sharedApiMutators } from "@rindle/api-server";
import { rindleBinaryPath } from "@rindle/cli";
import { createSqlClient } from "@rindle/sql-client";

import { FILLS, TABLE, launch, untilItWorks } from "../servers.mjs";
import { lists, mutators, schema } from "./shared.mjs";

export const files = ["node_modules/@rindle/wasm/pkg/rindle_bg.wasm"];

export async function start(cwd, app, origin) {
  execFileSync(rindleBinaryPath(), ["init"], { cwd });
  writeFileSync(join(cwd, "migrations/0001_items.sql"), TABLE.replace("DOUBLE PRECISION", "REAL"));
  const tell = "printenv RINDLE_URL RINDLE_DATABASE_TOKEN > new && mv new address && exec sleep 3600";
  const fleet = launch(rindleBinaryPath(), ["dev", "--migrate", "--", "sh", "-c", tell], { cwd });
  const [url, token] = (await untilItWorks(() => readFileSync(join(cwd, "address"), "utf8"))).split("\n");
  const sql = createSqlClient({ url, authToken: token });
  for (const fill of FILLS) await sql.execute(fill);

  const api = createRindleApiServer({
    rindle: { url, token },
    schema,
    queries: registerQueries([lists]),
    mutators: sharedApiMutators(mutators, ({ user }) => ({ user })),
    authorizeQuery: () => true,
    authorizeMutation: () => true,
  });
  const context = { user: "ada" };
  app.post(api.routes.query, async (c) => c.json(await api.handleQueryJson(await c.req.json(), context)));
  app.post(api.routes.mutate, async (c) => c.json(await api.handleMutateJson(await c.req.json(), context)));
  return { ...fleet, config: { url: origin } };
}
