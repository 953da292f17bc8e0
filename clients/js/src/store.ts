/** What a client needs of a storage. `livelite/storage` has one for IndexedDB. */

import type { Link } from "./link.js";
import type { Outbox } from "./outbox.js";
import type { Header, WireRow } from "./rows/table.js";
import type { LiveliteError } from "./values.js";

export interface StoredRows extends Header {
  hash: string;
  rows: readonly WireRow[];
}

/** The last rows of each query. No call fails: a storage that does not work just holds nothing. */
export interface RowStore {
  /** It may take any time. */
  get(query: string): Promise<StoredRows | undefined>;
  /** `rows` may be called later, or never. Without it, the query's rows are dropped. */
  keep(query: string, rows?: () => StoredRows): void;
}

export type OnStoredWriteError = (error: LiveliteError, write: object) => unknown;

/** One client's use of a storage. */
export interface Store {
  rows: RowStore;
  /** The store is closed with this link. */
  outbox(link: Link, onChange: () => void, onError: OnStoredWriteError | undefined): Outbox;
}

/** Where a client keeps its last rows and its pending writes, for the next page. */
export interface Storage {
  /** @internal What is kept for one server is apart from what is kept for another. */
  open(server: string): Store;
  /** Deletes all that is stored under this name. Clients that are open, in any tab, go on without storage. */
  clear(): Promise<void>;
}
