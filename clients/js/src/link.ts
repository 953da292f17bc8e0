/** The requests and streams that one connection carries. */

import { Connection } from "./connection.js";
import type { Greeting, Message } from "./messages.js";
import { LiveliteError } from "./values.js";

/** A longer request waits until the server has named its limit. */
const SHORT_REQUEST = 4096;
const GREETING_ID = "0";

/** Whatever waits for messages under one id. */
export interface Receiver {
  /** The request to send on a new connection, or `null` for none. While it is `undefined`, later requests wait for `Link.flush`. */
  request?(): object | null | undefined;
  receive(message: Message): void;
  /** The connection has broken. */
  interrupted?(): void;
  fail(error: LiveliteError): void;
}

/** A receiver's hold on its id. */
export interface Handle {
  send(request: object): void;
  leave(tellServer?: boolean): void;
}

export class Link extends Connection {
  /** What the server has said of itself on the present connection. */
  greeting: Greeting | undefined;
  /** Hears every message, also those of receivers that have left. Later messages wait for what it returns. */
  onMessage: ((message: Message) => Promise<void> | undefined) | undefined;
  private waiting: string[] | undefined;
  private readonly receivers = new Map<string, Receiver>();
  /** What the present connection has yet to send: a request, or without one, that of the receiver. */
  private unsent: [id: string, request?: object][] = [];
  private isFlushing = false;
  private lastId = 0;

  register(receiver: Receiver): Handle {
    const id = this.add(receiver);
    if (this.ending) queueMicrotask(() => this.close());
    else this.send(id);
    return this.handleOf(id);
  }

  /** Sends a request on the present connection, before all that has not been sent. */
  sendNow(request: object, receiver: Receiver): Handle {
    const id = this.add(receiver);
    this.transmit(id, request);
    return this.handleOf(id);
  }

  /** It is for requests that do no harm when they are sent twice. */
  ask(request: { type: string; [field: string]: unknown }): Promise<Message> {
    return new Promise((resolve, reject) => {
      const { leave } = this.register({
        request: () => request,
        receive(message) {
          leave();
          resolve(message);
        },
        fail: reject,
      });
    });
  }

  /** Sends requests in their order, up to the first that is not ready. */
  flush(): void {
    if (this.isFlushing) return;
    this.isFlushing = true;
    let sent = 0;
    for (let next; (next = this.unsent[sent]); sent++) {
      const [id, given] = next;
      const request = given ?? (this.receivers.get(id)?.request ? this.receivers.get(id)?.request?.() : null);
      if (request === undefined || (request && !this.transmit(id, request))) break;
    }
    if (sent > 0) this.unsent = this.unsent.slice(sent);
    this.isFlushing = false;
  }

  override close(error?: LiveliteError): void {
    super.close(error);
    const receivers = [...this.receivers.values()];
    this.receivers.clear();
    receivers.forEach((receiver) => receiver.fail(this.ending as LiveliteError));
  }

  protected override get isNeeded(): boolean {
    return this.receivers.size > 0;
  }

  protected opened(): void {
    this.transmit(GREETING_ID, { type: "hello" });
    this.unsent = [...this.receivers.keys()].map((id) => [id]);
    this.flush();
  }

  protected hungUp(wasOpen: boolean): void {
    this.waiting = this.greeting = undefined;
    this.unsent = [];
    if (wasOpen) [...this.receivers.values()].forEach((receiver) => receiver.interrupted?.());
  }

  private add(receiver: Receiver): string {
    const id = String(++this.lastId);
    this.receivers.set(id, receiver);
    this.hold();
    return id;
  }

  private handleOf(id: string): Handle {
    return {
      send: (request) => this.send(id, request),
      leave: (tellServer = false) => {
        if (this.receivers.delete(id) && tellServer) this.send(id, { type: "unsubscribe" });
        this.hold();
      },
    };
  }

  private send(id: string, request?: object): void {
    if (!this.socket) return;
    this.unsent.push([id, request]);
    this.flush();
  }

  /** Returns false if the request has to wait. The id goes first, so that the server finds it in a request that is cut off. */
  private transmit(id: string, request: object): boolean {
    const [text, most] = [JSON.stringify({ id, ...request }), this.greeting?.request_bytes ?? Infinity];
    if (text.length > SHORT_REQUEST && !this.greeting) return false;
    // The server might close the connection, each time.
    if (text.length > most || (3 * text.length > most && new TextEncoder().encode(text).length > most)) {
      queueMicrotask(() =>
        this.fail(id, new LiveliteError("too_large", `the request is larger than ${most} bytes`), true),
      );
    } else {
      this.socket?.send(text);
    }
    return true;
  }

  private fail(id: string, error: LiveliteError, isOwnDoing = false): void {
    const receiver = this.receivers.get(id);
    this.handleOf(id).leave(isOwnDoing);
    receiver?.fail(error);
  }

  /** After a message that cannot be applied, the rows would be wrong. A new connection starts from what is known. */
  protected receive(text: string): void {
    if (this.waiting) return void this.waiting.push(text);
    try {
      this.deliver(JSON.parse(text) as Message);
    } catch (error) {
      this.reconnect(
        new LiveliteError("internal", `a message from the server cannot be applied: ${String(error)}`),
      );
    }
  }

  private greet(greeting: Greeting): void {
    this.greeting = greeting;
    this.user = this.tokenUser ?? greeting.user ?? "";
    this.listeners.forEach((listener) => listener(true));
    this.flush();
  }

  private deliver(message: Message): void {
    const { id } = message;
    if (id === GREETING_ID) return this.greet(message as Greeting);
    const error = message.type === "error" && new LiveliteError(message.code, message.message, message);
    // Without an id, an error says why the server closes the connection.
    if (id === null) return error ? this.reconnect(error) : undefined;
    if (error && message.final) this.fail(id, error);
    else this.receivers.get(id)?.receive(message);
    const busy = this.onMessage?.(message);
    if (!busy) return;
    const waiting: string[] = (this.waiting = []);
    void busy.then(() => {
      if (this.waiting !== waiting) return;
      const socket = this.socket;
      this.waiting = undefined;
      waiting.forEach((next) => this.socket === socket && this.receive(next));
    });
  }
}
