/** Live SQLite queries from a livelite server. */

import { Client } from "./client.js";
import { type Token, dialServers, endpoint } from "./socket.js";
import type { OnStoredWriteError, Storage } from "./store.js";
import { type Transport, dialOver } from "./transport.js";
import { LiveliteError } from "./values.js";

export type { Batch, Client, Executed, ExecutedBatch, Plan, PlanNode, Status } from "./client.js";
export type { Progress, SyncOptions } from "./device.js";
export type { Following } from "./follow.js";
export type { Change, ChangesSpec } from "./feed.js";
export type { ConnectionState } from "./connection.js";
export type { LiveQuery, LiveState } from "./live.js";
export type { PendingWrite, RefusedWrite } from "./outbox.js";
export type { Token } from "./socket.js";
export type { Decode, Grant, Queries, QuerySpec, Shapes, Statement, Tables, Writes } from "./spec.js";
export type { OpenTransport, Transport, TransportEvents } from "./transport.js";
export { LiveliteError, type Param, type Params, type Row, type Value } from "./values.js";

export interface Options {
  /** A bearer token, or what fetches a fresh one for each attempt to connect. */
  token?: Token;
  /** Where writes go, if not to the same server as reads. */
  writeUrl?: string;
  /** Keeps the last rows and the pending writes across a reload. `livelite/storage` makes one. */
  storage?: Storage;
  /** Takes each refused write of a page that is gone, with the fields of its request. Without it, they wait in `refusedWrites`. */
  onStoredWriteError?: OnStoredWriteError;
}

/** Starts to connect over a channel of your own, whose other end is `Database::channel` in Rust, or `livelite serve --stdio`. */
export function connectOver(transport: Transport): Client {
  return new Client(dialOver(transport));
}

/** Starts to connect, to the first of these addresses that answers. */
export function connect(urls: string | readonly string[], options: Options = {}): Client {
  if (urls.length === 0) throw new LiveliteError("bad_request", "there is no address to connect to");
  const { token, writeUrl, storage, onStoredWriteError } = options;
  const addresses = typeof urls === "string" ? [urls] : urls;
  const [dial, dialWrites] = [
    dialServers(addresses, token),
    writeUrl ? dialServers([writeUrl], token) : undefined,
  ];
  const store = storage?.open(endpoint(writeUrl ?? (addresses[0] as string)).href);
  return new Client(dial, { dialWrites, store, onStoredWriteError });
}
