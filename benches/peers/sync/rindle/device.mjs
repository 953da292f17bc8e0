import { createRindleClient } from "@rindle/optimistic";

import { lists, mutators, schema } from "./shared.mjs";

export async function open({ url }) {
  const client = await createRindleClient({ schema, mutators, user: () => "ada", api: { url } });
  return {
    follow(args, heard) {
      const view = client.store.materialize(lists(args));
      view.subscribe(() => heard(view.data));
    },
    stamp: (args) => client.mutate.stamp(args),
    close: () => client.close(),
  };
}
