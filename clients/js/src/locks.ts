/** Web Locks, by which tabs and workers know who is still there. */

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
