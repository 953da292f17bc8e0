import {
  createSchema,
  defineMutators,
  defineQuery,
  ge,
  lt,
  newQueryBuilder,
  number,
  string,
  table,
} from "@rindle/client";

const items = table("items").columns({ id: number(), list: number(), ts: number(), body: string() });
export const schema = createSchema({ tables: [items.primaryKey("id")] });
const all = newQueryBuilder(schema).items;
export const lists = defineQuery("lists", ({ from, to }) =>
  all.where.list(ge(from)).where.list(lt(to)).orderBy("list", "asc").orderBy("id", "asc"),
);
export const mutators = {
  stamp: defineMutators(schema).shared({ parse: (args) => args }, function* (tx, args) {
    yield tx.update("items", args);
  }),
};
