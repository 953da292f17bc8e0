const PACKAGE = "../../../../clients/js/dist";

export async function open(sync) {
  const live = globalThis.document
    ? await (await import("../../../../clients/js/dist/browser.js")).open("device.db", { sync })
    : await (await import(`${PACKAGE}/node.js`)).open(":memory:", { sync });
  return {
    async follow(params, heard) {
      await live.follow({ name: "lists", params }).ready;
      live.subscribe({ sql: "SELECT * FROM items ORDER BY list, id" }, heard);
    },
    stamp: (params) => live.execute({ name: "stamp", params }),
    close: () => live.close(),
  };
}
