import {
  createBuilder,
  createSchema,
  defineMutator,
  defineMutators,
  defineQueries,
  defineQuery,
  number,
  string,
  table,
} from "@rocicorp/zero";

const items = table("items").columns({ id: number(), list: number(), ts: number(), body: string() });
export const schema = createSchema({ tables: [items.primaryKey("id")] });
const all = createBuilder(schema).items;
export const queries = defineQueries({
  lists: defineQuery(({ args }) =>
    all
      .where("list", ">=", args.from)
      .where("list", "<", args.to)
      .orderBy("list", "asc")
      .orderBy("id", "asc"),
  ),
});
export const mutators = defineMutators({
  stamp: defineMutator(({ tx, args }) => tx.mutate.items.update(args)),
});
