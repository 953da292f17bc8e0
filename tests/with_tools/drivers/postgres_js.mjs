import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { resolve } = createRequire(new URL("../../../clients/js/", import.meta.url));
for (const version of ["postgres3", "postgres"]) {
  const sql = (await import(resolve(version))).default(process.argv[2], { max: 1 });
  await sql`DECLARE c CURSOR FOR SUBSCRIBE (SELECT coalesce(sum(amount), 0) AS sum FROM sales WHERE shop = ${"a"})`;
  await sql`FETCH ALL c`;
  await sql`INSERT INTO sales ${sql([{ shop: "a", amount: 2.5, note: new Date(1000) }])}`;
  assert.equal((await sql`FETCH ALL c`).at(-2).sum, 2.5);
  const rows = await sql`SELECT shop, datetime(note) AS at FROM sales GROUP BY shop HAVING count(*) > ${0}`;
  assert.deepEqual([...rows], [{ shop: "a", at: "1970-01-01 00:00:01" }]);
  await sql`DELETE FROM sales`;
  await sql.end();
}
