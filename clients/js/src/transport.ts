/** Connections over a channel of the application's own, such as Tauri's IPC or a message port. */

import type { Dial } from "./connection.js";

export interface TransportEvents {
  /** Takes each message from the engine, in order. */
  message(text: string): void;
  /** Says that the channel has broken. The client then opens another. */
  close(): void;
}

export interface OpenTransport {
  /** If it returns a promise, the next message waits for that. A failure counts as a broken channel. */
  send(text: string): unknown;
  close?(): unknown;
}

/** Opens a channel to an engine. It is called again after each break. */
export type Transport = (events: TransportEvents) => OpenTransport | Promise<OpenTransport>;

export function dialOver(transport: Transport): Dial {
  return async (events) => {
    const channel = await transport({ message: events.message, close: () => events.close() });
    let last: Promise<unknown> = Promise.resolve();
    const send = (text: string): void => {
      last = last.then(() => channel.send(text));
      last.catch(() => events.close());
    };
    const close = (): void => void last.finally(() => channel.close?.()).catch(() => {});
    return { isLocal: true, send, close };
  };
}
