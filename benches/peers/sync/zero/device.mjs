import { Zero } from "@rocicorp/zero";

import { mutators, queries, schema } from "./shared.mjs";

export function open({ cacheURL }) {
  const kvStore = globalThis.document ? "idb" : "mem";
  const zero = new Zero({
    cacheURL,
    schema,
    mutators,
    kvStore,
    storageKey: crypto.randomUUID(),
    logLevel: "error",
  });
  return {
    follow: (args, heard) => zero.materialize(queries.lists(args)).addListener(heard),
    stamp: (args) => zero.mutate(mutators.stamp(args)).client,
    close: () => zero.close(),
  };
}
