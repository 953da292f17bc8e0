/** Keeps a client's last rows and its pending writes in IndexedDB, so that they survive a reload. */

import { Database } from "./storage/database.js";
import { StoredOutbox } from "./storage/outbox.js";
import { RowKeeper } from "./storage/rows.js";
import { WriteKeeper } from "./storage/writes.js";
import type { Storage, Store } from "./store.js";

export type { Storage } from "./store.js";

export interface StorageOptions {
  /** About how much the rows may take, and the pending writes of each client as much again: 8 MiB by default. */
  maxBytes?: number;
}

/**
 * Give each user a name of their own. Tabs with the same name share what is stored.
 *
 *     const live = connect(url, { token, storage: indexedDbStorage("user-7") });
 */
export function indexedDbStorage(name: string, { maxBytes = 8 << 20 }: StorageOptions = {}): Storage {
  return {
    open(server: string): Store {
      const database = new Database(`livelite:${name}`);
      const rows = new RowKeeper(database, server, maxBytes);
      const outbox: Store["outbox"] = (link, onChange, onError) => {
        link.listen(() => link.isClosing && rows.close());
        return new StoredOutbox(link, new WriteKeeper(database, server), { maxBytes, onChange, onError });
      };
      return { rows, outbox };
    },
    clear: () => Database.delete(`livelite:${name}`),
  };
}
