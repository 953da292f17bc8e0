/** The queue of writes in IndexedDB, and the clients that share the queue. Each client holds a Web Lock for as long as it lives. */

import { holdLock, whenGone } from "../locks.js";
import { randomId } from "../values.js";
import { type Database, result } from "./database.js";
import type { Entry, Queue } from "./queue.js";

/** A change waits so many ticks for the storage. However long the page is busy, that counts as one tick. */
const TICKS = 16;
const TICK_MS = 500;

/** What stands beside a queue's writes. While the revision is the same, the writes need not be read again. */
interface Head {
  revision: string;
  user?: string;
}

export class WriteKeeper {
  readonly client = randomId();
  /** Hears that the queue or its clients have changed, or that a slow storage has answered. */
  onChange: () => void = () => {};
  private readonly closing = new AbortController();
  private readonly locked: Promise<void>;
  private readonly channel: BroadcastChannel;
  private known: { revision: string; queue: Queue } | undefined;
  /** For each other client that the queue has named, whether it is gone. */
  private readonly others = new Map<string, boolean>();
  private isStuck = false;

  constructor(
    private readonly database: Database,
    private readonly server: string,
  ) {
    this.locked = holdLock(`${database.name}:${this.client}`, this.closing.signal);
    this.locked.catch(() => {});
    this.channel = new BroadcastChannel(database.name);
    this.channel.onmessage = () => this.onChange();
  }

  readonly isGone = (client: string): boolean => this.others.get(client) === true;

  /** Stores what `change` makes of the queue, or else rejects and has stored nothing. Stored rows give way first. */
  async change(change: (queue: Queue) => Queue): Promise<Queue> {
    if (this.isStuck) throw new Error("IndexedDB does not answer");
    let [hasBegun, isLate, ticks] = [false, false, 0];
    const inTime = (queue: Queue): Queue => {
      if (isLate) throw new Error("nobody waits for this change any more");
      hasBegun = true;
      return change(queue);
    };
    const changed = this.store(inTime).catch(async (error: unknown) => {
      if (!(error instanceof DOMException) || error.name !== "QuotaExceededError") throw error;
      await this.database.run(["rows", "sizes"], "readwrite", (...stores) =>
        stores.forEach((store) => store.clear()),
      );
      return this.store(inTime);
    });
    return new Promise((resolve, reject) => {
      const timer = setInterval(() => {
        if (hasBegun || ++ticks !== TICKS) return;
        isLate = this.isStuck = true;
        reject(new Error("IndexedDB does not answer"));
      }, TICK_MS);
      void changed.then(resolve, reject).finally(() => {
        clearInterval(timer);
        if (!isLate) return;
        this.isStuck = false;
        this.onChange();
      });
    });
  }

  close(): void {
    this.closing.abort();
    this.channel.close();
    this.database.close();
  }

  private async store(change: (queue: Queue) => Queue): Promise<Queue> {
    await this.locked;
    const { server } = this;
    const [known, hasChanged] = await this.database.run(
      ["writes", "queues"],
      "readwrite",
      async (writes, queues) => {
        const head = await result<Head | undefined>(queues.get(server));
        const before =
          head && head.revision === this.known?.revision ? this.known.queue : await this.read(writes, head);
        const queue = change(before);
        const [old, ids] = [new Set(before.entries), new Set(queue.entries.map(({ id }) => id))];
        const [come, gone] = [
          queue.entries.filter((entry) => !old.has(entry)),
          before.entries.filter(({ id }) => !ids.has(id)),
        ];
        if (head && come.length + gone.length === 0 && queue.user === before.user)
          return [{ revision: head.revision, queue }, false] as const;
        const revision = randomId();
        come.forEach((entry) => writes.put({ ...entry, server }));
        gone.forEach(({ id }) => writes.delete(id));
        queues.put({ revision, user: queue.user } satisfies Head, server);
        return [{ revision, queue }, come.length + gone.length > 0] as const;
      },
    );
    this.known = known;
    if (hasChanged) this.channel.postMessage(null);
    for (const { owner, sent } of known.queue.entries)
      [owner, sent?.by].forEach((client) => this.watch(client));
    return known.queue;
  }

  private async read(writes: IDBObjectStore, head: Head | undefined): Promise<Queue> {
    const all = await result<(Entry & { server: string })[]>(writes.getAll());
    const entries = all.filter(({ server }) => server === this.server);
    return { entries: entries.sort((one, other) => one.order - other.order), user: head?.user };
  }

  private watch(client: string | undefined): void {
    if (client === undefined || client === this.client || this.others.has(client)) return;
    this.others.set(client, false);
    const leave = (): void => {
      this.others.set(client, true);
      this.onChange();
    };
    whenGone(`${this.database.name}:${client}`, leave, this.closing.signal);
  }
}
