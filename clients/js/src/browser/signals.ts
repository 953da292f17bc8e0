/** What the tabs of one database and its worker say to each other, and the locks that they go by. */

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

export type Call = { kind: "export" } | { kind: "import"; bytes: Uint8Array };

/** Over a session's port. A list holds messages of the protocol. */
export type ToEngine = string[] | (Call & { id: number }) | { kind: "leave" };
export type FromEngine =
  | string[]
  | { kind: "joined"; engine: string }
  | { kind: "returned"; id: number; bytes?: Uint8Array; failure?: Failure };

/** Between a tab and its own worker. */
export type ToWorker =
  | { kind: "open"; name: string | undefined; wasm: string }
  | { kind: "join"; port: MessagePort }
  | { kind: "close" };
export type FromWorker = { kind: "ready" } | { kind: "failed"; failure: Failure } | { kind: "closed" };

/** On the channel that all tabs hear. */
export type Announcement =
  { kind: "ready"; engine: string } | { kind: "join"; session: string } | { kind: "ping" } | { kind: "pong" };

/** The name of that channel, and of the lock that the owning tab holds. A session and an engine each have a lock under their random id. */
export function channelOf(name: string): string {
  return `livelite/browser:${name}`;
}

/** Resolves once the lock is held, which it is until `signal` aborts or this page or worker ends. */
export function holdLock(name: string, signal?: AbortSignal): Promise<void> {
  const released = new Promise((resolve) => signal?.addEventListener("abort", resolve));
  return new Promise((resolve, reject) =>
    navigator.locks.request(name, { signal }, () => (resolve(), released)).catch(reject),
  );
}

/** Calls `then` when whoever holds the lock is gone. */
export function whenGone(name: string, then: () => void, signal?: AbortSignal): void {
  navigator.locks.request(name, { mode: "shared", signal }, then).catch(() => {});
}
