/** The engine itself in the browser: any SQL, live, with no server. It does not sync with one. */

import { Access } from "./browser/access.js";
import { type OpenOptions, filesOf } from "./browser/files.js";
import type { Call } from "./browser/signals.js";
import { Client } from "./client.js";

export type { OpenOptions } from "./browser/files.js";

/** The client that `connect` gives, and what only a database of your own allows. */
export class LocalClient extends Client {
  /** @internal */
  constructor(private readonly access: Access) {
    super(access.dial);
    access.onFailure = (error) => this.end(error);
  }

  /** The whole database as a SQLite file. */
  async export(): Promise<Uint8Array<ArrayBuffer>> {
    return (await this.call({ kind: "export" })) as Uint8Array<ArrayBuffer>;
  }

  /** Replaces the whole database with a SQLite file, or on an error changes nothing. Subscribers get the difference. */
  async import(file: Uint8Array | ArrayBuffer | Blob): Promise<void> {
    await this.call({
      kind: "import",
      bytes: new Uint8Array(file instanceof Blob ? await file.arrayBuffer() : file),
    });
  }

  override close(): void {
    super.close();
    this.access.close();
  }

  /** It follows the earlier requests, and resolves once the subscriptions show it. */
  private async call(call: Call): Promise<Uint8Array | undefined> {
    await this.sync();
    const bytes = await this.access.call(call);
    await this.sync();
    return bytes;
  }
}

/**
 * Opens the database of this name in the origin's private file system, and creates it if it is not there. All tabs share it.
 * `":memory:"` gives an empty one that is not kept.
 */
export async function open(name: string, options: OpenOptions = {}): Promise<LocalClient> {
  const client = new LocalClient(new Access(name === ":memory:" ? undefined : name, filesOf(options)));
  await client.ready;
  return client;
}
