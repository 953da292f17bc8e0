import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";

import { mustGetMutator, mustGetQuery } from "@rocicorp/zero";
import { handleMutateRequest, handleQueryRequest } from "@rocicorp/zero/server";
import { zeroPostgresJS } from "@rocicorp/zero/server/adapters/postgresjs";

import { FILLS, TABLE, launch, untilItWorks } from "../servers.mjs";
import { mutators, queries, schema } from "./shared.mjs";

const UPSTREAM = "postgres://postgres@127.0.0.1:5432/postgres";

export const files = [];

async function startPostgres(data) {
  mkdirSync(data);
  chmodSync(data, 0o777);
  // PostgreSQL refuses to run as root.
  const [user, cluster] = [process.getuid() === 0 ? { uid: 65534, cwd: data } : {}, join(data, "cluster")];
  execFileSync("initdb", ["-U", "postgres", "-A", "trust", cluster], user);
  const postgres = launch("postgres", ["-D", cluster, "-k", data, "-c", "wal_level=logical"], user);
  await untilItWorks(() => execFileSync("pg_isready", ["-h", "127.0.0.1"]));
  execFileSync("psql", [UPSTREAM], { input: TABLE + FILLS.join(";\n") });
  return postgres;
}

export async function start(folder, app, origin) {
  const postgres = await startPostgres(join(folder, "postgres"));
  const [dbProvider, cacheURL] = [zeroPostgresJS(schema, UPSTREAM), "http://127.0.0.1:4848"];
  const query = (name, args) => mustGetQuery(queries, name).fn({ args });
  const mutate = (transact) => transact((tx, name, args) => mustGetMutator(mutators, name).fn({ tx, args }));
  app.post("/query", async (c) =>
    c.json(await handleQueryRequest({ handler: query, schema, userID: null, request: c.req.raw })),
  );
  app.post("/mutate", async (c) =>
    c.json(
      await handleMutateRequest({
        handler: mutate,
        dbProvider,
        userID: null,
        request: c.req.raw,
        logLevel: "error",
      }),
    ),
  );
  const env = {
    ZERO_UPSTREAM_DB: UPSTREAM,
    ZERO_REPLICA_FILE: join(folder, "replica.db"),
    ZERO_QUERY_URL: `${origin}/query`,
    ZERO_MUTATE_URL: `${origin}/mutate`,
    ZERO_ADMIN_PASSWORD: "sesame",
    ZERO_LOG_LEVEL: "error",
    NODE_ENV: "production",
  };
  const cache = launch("node_modules/.bin/zero-cache", [], { env });
  await untilItWorks(() => fetch(cacheURL));
  return { config: { cacheURL }, mebibytes: cache.mebibytes, stop: () => cache.stop().then(postgres.stop) };
}
