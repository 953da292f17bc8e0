/** A shape that a device follows. */

import type { Link } from "./link.js";
import { LiveliteError, safely } from "./values.js";

export interface Following {
  /** Resolves once the subscriptions show the shape's rows: at once if the file had them, also offline. */
  readonly ready: Promise<void>;
  /** Leaves the shape. With its last follower, its rows leave the device. Closing the client keeps them. */
  unfollow(): Promise<void>;
}

/** `onError` hears why the shape has ended, if `ready` cannot say so any more. */
export function follow(link: Link, fields: object, onError: (error: LiveliteError) => void): Following {
  let [isReady, leaving]: [boolean, Promise<void> | undefined] = [false, undefined];
  let [loaded, left] = [(): void => {}, (): void => {}];
  let failed: (error: LiveliteError) => void;
  let hasEnded = false;
  const ready = new Promise<void>((resolve, reject) => ([loaded, failed] = [resolve, reject]));
  ready.catch(() => {});
  const leave = (): void => handle.send({ type: "unfollow" });
  const handle = link.register({
    // On a new connection, only a follower can leave.
    request: () => (leaving && queueMicrotask(leave), { type: "follow", ...fields }),
    receive({ type }) {
      if (type === "following") return ((isReady = true), loaded());
      handle.leave();
      failed(new LiveliteError("closed", "the shape has been left before its rows came"));
      left();
    },
    fail(error) {
      hasEnded = true;
      if (isReady && !leaving && !link.isClosing) safely(onError, error);
      failed(error);
      left();
    },
  });
  const unfollow = (): Promise<void> =>
    (leaving ??= new Promise((resolve) => (hasEnded ? resolve() : ((left = resolve), leave()))));
  return { ready, unfollow };
}
