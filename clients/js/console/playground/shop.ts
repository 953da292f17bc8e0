/** The made-up shop, which is a database of its own. */

import { type LocalClient, open } from "../../src/browser.js";

const TRADE_MS = 300;
const FIRST_ORDERS = 60;

const read = async (name: string): Promise<string> => (await fetch(name)).text();

/** Other tabs go on, and show the new shop. */
export async function resetShop(live: LocalClient): Promise<void> {
  const [fresh, tables, sql] = await Promise.all([open(":memory:"), read("shop.sql"), read("trade.sql")]);
  try {
    await fresh.migrate(`${tables}; PRAGMA user_version = 1`);
    await Promise.all(Array.from({ length: FIRST_ORDERS }, () => fresh.execute({ sql })));
    await live.import(await fresh.export());
  } finally {
    fresh.close();
  }
}

/** Makes the shop at the first visit, and has one tab take its orders. `onTrade` hears whether each order has worked. */
export async function runShop(live: LocalClient, onTrade: (failure?: Error) => void): Promise<void> {
  await navigator.locks.request("livelite playground: making the shop", async () => {
    const [version] = await live.query({ sql: "SELECT user_version FROM pragma_user_version" });
    if (!version?.user_version) await resetShop(live);
  });
  const sql = await read("trade.sql");
  void navigator.locks.request("livelite playground: trading", async () => {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, TRADE_MS));
      await live.execute({ sql }).then(() => onTrade(), onTrade);
    }
  });
}
