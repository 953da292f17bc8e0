/** The engine itself in the browser: any SQL, live, with no server or in sync with one. */

import { Access } from "./browser/access.js";
import { type OpenOptions, filesOf } from "./browser/files.js";
import { type Announcement, type Call, ROOT, type Returned, channelOf, folderOf } from "./browser/signals.js";
import { Client } from "./client.js";
import { type SyncOptions, deviceOf } from "./device.js";
import { LiveliteError } from "./values.js";

export type { OpenOptions } from "./browser/files.js";

/** A worker that has ended can keep its files for a few seconds. */
const DELETING_MS = 10_000;

type Bytes = Uint8Array | ArrayBuffer | Blob;

export interface Imported {
  /** Whether the file is in WAL mode and has come alone. If a `-wal` file lay beside it, its latest commits are missing. */
  mayLackCommits: boolean;
}

async function bytesOf(file: Bytes): Promise<Uint8Array> {
  return new Uint8Array(file instanceof Blob ? await file.arrayBuffer() : file);
}

/** The client that `connect` gives, and what only a database of your own allows. */
export class LocalClient extends Client {
  /** @internal */
  constructor(
    private readonly access: Access,
    sync?: SyncOptions,
  ) {
    super(access.dial, { device: deviceOf(sync) });
    access.onFailure = (error) => this.end(error);
  }

  /** The whole database as a SQLite file. */
  async export(): Promise<Uint8Array<ArrayBuffer>> {
    return (await this.call({ kind: "export" })) as Uint8Array<ArrayBuffer>;
  }

  /** Replaces the whole database with a SQLite file and its `-wal`, or on an error changes nothing. Subscribers get the difference. */
  async import(file: Bytes, { wal }: { wal?: Bytes } = {}): Promise<Imported> {
    const mayLackCommits = (await this.call({
      kind: "import",
      bytes: await bytesOf(file),
      wal: wal && (await bytesOf(wal)),
    })) as boolean;
    if (mayLackCommits)
      console.warn(
        "livelite: the imported file is in WAL mode. If it has a -wal file, give that as `wal`, or commits are missing",
      );
    return { mayLackCommits };
  }

  override close(): void {
    super.close();
    this.access.close();
  }

  /** It follows the earlier requests, and resolves once the subscriptions show it. */
  private async call(call: Call): Promise<Returned | undefined> {
    await this.sync();
    const returned = await this.access.call(call);
    await this.sync();
    return returned;
  }
}

/**
 * Opens the database of this name in the origin's private file system, and creates it if it is not there. All tabs share it.
 * `":memory:"` gives an empty one that is not kept.
 */
export async function open(name: string, options: OpenOptions = {}): Promise<LocalClient> {
  const isKept = name !== ":memory:";
  const client = new LocalClient(new Access(isKept ? name : undefined, await filesOf(options)), options.sync);
  await client.opened();
  if (isKept && options.persist !== false) navigator.storage.persist?.().catch(() => {});
  return client;
}

/** Deletes the database of this name, if there is one. Its clients end with `not_found`, in all tabs. */
export async function deleteDatabase(name: string): Promise<void> {
  const channel = new BroadcastChannel(channelOf(name));
  channel.postMessage({
    kind: "gone",
    failure: { code: "not_found", message: `${name} has been deleted` },
  } satisfies Announcement);
  channel.close();
  const signal = AbortSignal.timeout(DELETING_MS);
  const remove = async (): Promise<void> => {
    try {
      const root = await (await navigator.storage.getDirectory()).getDirectoryHandle(ROOT);
      await root.removeEntry(folderOf(name), { recursive: true });
    } catch (error) {
      if ((error as Error).name === "NotFoundError") return;
      if (signal.aborted) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50)).then(remove);
    }
  };
  await navigator.locks.request(channelOf(name), { signal }, remove).catch((error) => {
    throw new LiveliteError(
      "busy",
      `cannot delete ${name}, which another tab may keep open: ${String(error)}`,
    );
  });
}
