// The worker of bare.mjs. Its settings are livelite's.
import start from "@sqlite.org/sqlite-wasm";

import { INSERT, LOAD, SCHEMA } from "./messages.mjs";

let insert;
onmessage = async ({ data: { rows, values } }) => {
  if (rows) {
    const { OpfsSAHPoolDb } = await (await start()).installOpfsSAHPoolVfs({});
    const db = new OpfsSAHPoolDb("/bench.db");
    db.exec(
      `PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; ${SCHEMA}`,
    );
    db.exec(LOAD, { bind: [JSON.stringify(rows)] });
    insert = db.prepare(INSERT);
  } else {
    insert.bind(values).stepReset();
  }
  postMessage("done");
};
