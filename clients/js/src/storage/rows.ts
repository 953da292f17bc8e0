/** The last rows of each query. Those that were stored longest ago give way to new ones. */

import type { RowStore, StoredRows } from "../store.js";
import { type Database, result } from "./database.js";

/** Rows that keep changing are stored this often. */
const PAUSE_MS = 500;
const MAX_QUERIES = 1000;

interface Size {
  query: string;
  bytes: number;
  time: number;
}

export class RowKeeper implements RowStore {
  /** What has changed during the pause. */
  private readonly changed = new Map<string, (() => StoredRows) | undefined>();
  /** The row counts at which queries were too large to store. */
  private readonly tooLarge = new Map<string, number>();
  private pause: ReturnType<typeof setTimeout> | undefined;
  private readonly storedLately = new Set<string>();

  constructor(
    private readonly database: Database,
    private readonly server: string,
    private readonly maxBytes: number,
  ) {
    globalThis.addEventListener?.("pagehide", this.flush);
  }

  async get(query: string): Promise<StoredRows | undefined> {
    if (this.changed.has(query)) return this.changed.get(query)?.();
    const read = async (rows: IDBObjectStore): Promise<StoredRows> =>
      JSON.parse(await result(rows.get(this.server + query)));
    return this.database.run(["rows"], "readonly", read).catch(() => undefined);
  }

  keep(query: string, rows?: () => StoredRows): void {
    this.pause ??= setTimeout(this.flush, PAUSE_MS);
    if (this.storedLately.has(query)) this.changed.set(query, rows);
    else this.store(query, rows?.());
  }

  close(): void {
    globalThis.removeEventListener?.("pagehide", this.flush);
    this.flush();
    clearTimeout(this.pause);
  }

  private readonly flush = (): void => {
    clearTimeout(this.pause);
    const changed = [...this.changed];
    this.pause = undefined;
    this.changed.clear();
    this.storedLately.clear();
    changed.forEach(([query, rows]) => this.keep(query, rows));
  };

  private store(name: string, stored: StoredRows | undefined): void {
    this.storedLately.add(name);
    if (stored && stored.rows.length >= (this.tooLarge.get(name) ?? Infinity)) return;
    const [query, text] = [this.server + name, stored ? JSON.stringify(stored) : ""];
    const bytes = new Blob([query, text]).size;
    if (stored && bytes > this.maxBytes / 2) this.tooLarge.set(name, stored.rows.length);
    const isKept = stored && bytes <= this.maxBytes / 2;
    const storing = this.database.run(["rows", "sizes"], "readwrite", async (rows, sizes) => {
      const remove = (query: string): void => [rows, sizes].forEach((store) => store.delete(query));
      if (!isKept) return remove(query);
      rows.put(text, query);
      const all = await result<Size[]>((sizes.put({ query, bytes, time: Date.now() }), sizes.getAll()));
      let room = this.maxBytes;
      all.sort((one, other) => other.time - one.time);
      all.forEach((size, count) => ((room -= size.bytes) < 0 || count >= MAX_QUERIES) && remove(size.query));
    });
    storing.catch(() => {});
  }
}
