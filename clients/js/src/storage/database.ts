/** One connection to an IndexedDB database, which may be missing, full or slow. The stores are a stored format: see docs/clients.md. */

const FORMAT = 2;

export type StoreName = "rows" | "sizes" | "writes" | "queues";

export function result<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

export class Database {
  private opening: Promise<IDBDatabase> | undefined;

  constructor(readonly name: string) {}

  /** Each connection to the database, in any tab, closes when it hears of this. */
  static async delete(name: string): Promise<void> {
    let request;
    try {
      request = indexedDB.deleteDatabase(name);
    } catch {
      return; // Where IndexedDB is missing or forbidden, nothing has been stored.
    }
    await result(request);
  }

  /** Runs a transaction, after all that were asked for before. If `work` throws, nothing is stored. */
  async run<T>(
    names: StoreName[],
    mode: IDBTransactionMode,
    work: (...stores: IDBObjectStore[]) => T | Promise<T>,
  ): Promise<T> {
    const durability = names.includes("writes") ? "strict" : "relaxed";
    const transaction = (await (this.opening ??= this.open())).transaction(names, mode, { durability });
    const committed = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const worked = (async () => work(...names.map((name) => transaction.objectStore(name))))();
    // A request that fails has aborted the transaction already.
    worked.catch(() => transaction.error ?? transaction.abort()).catch(() => {});
    return (await Promise.all([worked, committed]))[0];
  }

  close(): void {
    this.opening?.then(
      (database) => database.close(),
      () => {},
    );
  }

  private async open(): Promise<IDBDatabase> {
    const request = indexedDB.open(this.name, FORMAT);
    request.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion < 1) {
        request.result.createObjectStore("rows");
        request.result.createObjectStore("sizes", { keyPath: "query" });
        request.result.createObjectStore("writes", { keyPath: "id" });
      }
      request.result.createObjectStore("queues");
    };
    const database = await result(request).catch((error) => {
      this.opening = undefined;
      throw error;
    });
    // The application has cleared the storage, which must not come back. Or a newer page upgrades the storage.
    database.onversionchange = () => database.close();
    // The user has cleared the site's data.
    database.onclose = () => (this.opening = undefined);
    return database;
  }
}
