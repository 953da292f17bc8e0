/** What the tabs of one database and its worker say to each other, and the names that they go by. */

/** A `MessagePort` to the tab that owns the worker, or a `BroadcastChannel` to any other. */
export interface Port {
  postMessage(message: unknown): void;
  onmessage: ((event: MessageEvent) => void) | null;
  close(): void;
}

export interface Failure {
  code: string;
  message: string;
}

/** What has no code is a panic, after which the engine must not be used. */
export function failureOf(thrown: unknown): Failure {
  const { code, message } = thrown as Partial<Failure>;
  if (typeof code !== "string") throw thrown;
  return { code, message: String(message) };
}

export type Call = { kind: "export" } | { kind: "import"; bytes: Uint8Array; wal: Uint8Array | undefined };
/** The bytes of an export, or whether an imported file has come without its WAL. */
export type Returned = Uint8Array | boolean;

/** Over a session's port. A list holds messages of the protocol. */
export type ToEngine = string[] | (Call & { id: number }) | { kind: "leave" };
export type FromEngine =
  | string[]
  | { kind: "joined"; engine: string }
  | { kind: "returned"; id: number; value?: Returned; failure?: Failure };

/** Between a tab and its own worker. */
export type ToWorker =
  | { kind: "open"; name: string | undefined; wasm: string; server: string | undefined }
  | { kind: "join"; port: MessagePort }
  | { kind: "close" };
export type FromWorker = { kind: "ready" } | { kind: "failed"; failure: Failure } | { kind: "closed" };

/** On the channel that all tabs hear. */
export type Announcement =
  | { kind: "ready"; engine: string }
  | { kind: "gone"; failure: Failure }
  | { kind: "join"; session: string }
  | { kind: "ping" }
  | { kind: "pong" };

/** The name of that channel, and of the lock that the owning tab holds. A session and an engine each have a lock under their random id. */
export function channelOf(name: string): string {
  return `livelite/browser:${name}`;
}

/** The folder of all databases in the origin's private file system, and the name of one database's folder in that. */
export const ROOT = "livelite";

export function folderOf(name: string): string {
  return `db-${encodeURIComponent(name)}`;
}
