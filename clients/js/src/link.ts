/** One connection that comes back by itself, and the requests and streams that it carries. */

import type { Greeting, Message } from "./messages.js";
import { delayAfter } from "./retry.js";
import { LiveliteError } from "./values.js";

/** After this much silence the server is pinged, and after as much again it is given up. */
const SILENCE_MS = 20_000;
/** When the browser has been offline, a connection that still looks open has so long to answer. */
const PROOF_MS = 3000;
/** A longer request waits until the server has named its limit. */
const SHORT_REQUEST = 4096;
const GREETING_ID = "0";

export type ConnectionState = "connecting" | "open" | "reconnecting" | "closed";

export interface Socket {
  /** Whether the engine is on this machine. Such an engine may be silent for any time, since its end would be reported. */
  isLocal?: boolean;
  send(text: string): void;
  close(): void;
  /** Says whether it is to keep the process running. Without this, it always does. */
  hold?(isNeeded: boolean): void;
}

export interface SocketEvents {
  /** Whom the token of this attempt names, if the token can be read. */
  user?(user: string): void;
  message(text: string): void;
  /** With an error, there is nothing to connect to again. */
  close(final?: LiveliteError): void;
}

/** Resolves once the connection is open. */
export type Dial = (events: SocketEvents) => Promise<Socket>;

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

function broken(why: string): LiveliteError {
  return new LiveliteError("closed", `the connection broke: ${why}`);
}

export class Link {
  state: ConnectionState = "connecting";
  /** Why the link is reconnecting or closed. */
  reason: LiveliteError | undefined;
  hasOpened = false;
  /** What the server has said of itself on the present connection. */
  greeting: Greeting | undefined;
  /** Whom the last token or greeting has named. It is empty for someone without a name. */
  user: string | undefined;
  readonly ready: Promise<void>;
  /** Hears every message, also those of receivers that have left. Later messages wait for what it returns. */
  onMessage: ((message: Message) => Promise<void> | undefined) | undefined;
  private readonly listeners: ((isGreeting?: boolean) => void)[] = [];
  private waiting: string[] | undefined;
  private readonly receivers = new Map<string, Receiver>();
  /** What the present connection has yet to send: a request, or without one, that of the receiver. */
  private unsent: [id: string, request?: object][] = [];
  private isFlushing = false;
  private socket: Socket | undefined;
  private tokenUser: string | undefined;
  private lastId = 0;
  /** Only the latest attempt to connect counts. */
  private attempts = 0;
  private isLocal = false;
  private timer: ReturnType<typeof setTimeout> | undefined;
  /** Setting a timer costs more than a message does, so a stream of messages sets it only now and then. */
  private expectAgainAt = 0;
  private ending: LiveliteError | undefined;

  constructor(private readonly dial: Dial) {
    globalThis.addEventListener?.("online", this.wake);
    this.ready = this.open(0);
    this.ready.catch(() => {});
  }

  get isClosing(): boolean {
    return this.ending !== undefined;
  }

  /** Calls `listener` at each new state or reason, and with `isGreeting` at each greeting. */
  listen(listener: (isGreeting?: boolean) => void): void {
    this.listeners.push(listener);
  }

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

  close(error = new LiveliteError("closed", "the client is closed")): void {
    const ending = (this.ending ??= error);
    globalThis.removeEventListener?.("online", this.wake);
    this.hangUp();
    const receivers = [...this.receivers.values()];
    this.receivers.clear();
    this.enter("closed", ending);
    receivers.forEach((receiver) => receiver.fail(ending));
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

  private enter(state: ConnectionState, reason?: LiveliteError): void {
    if (this.state === state && this.reason?.message === reason?.message) return;
    [this.state, this.reason] = [state, reason];
    this.listeners.forEach((listener) => listener());
  }

  private hangUp(): void {
    const socket = this.socket;
    this.socket = this.waiting = this.greeting = undefined;
    this.unsent = [];
    clearTimeout(this.timer);
    socket?.close();
    if (socket) [...this.receivers.values()].forEach((receiver) => receiver.interrupted?.());
  }

  private hold(): void {
    const isNeeded = this.receivers.size > 0;
    this.socket?.hold?.(isNeeded);
    if (this.isLocal) (this.timer as Partial<NodeJS.Timeout> | undefined)?.[isNeeded ? "ref" : "unref"]?.();
  }

  private async open(failures: number): Promise<void> {
    const attempt = ++this.attempts;
    const own: { socket?: Socket; user?: string } = {};
    const isOwn = (): boolean => this.socket !== undefined && this.socket === own.socket;
    own.socket = await this.dial({
      user: (user) => attempt === this.attempts && (this.user = own.user = user),
      message: (text) => isOwn() && this.receive(text),
      close: (final) =>
        isOwn() &&
        (final ? this.close(final) : this.reconnect(broken("the server or the network has closed it"))),
    }).catch((cause) => {
      const error =
        cause instanceof LiveliteError
          ? cause
          : new LiveliteError("closed", `cannot connect: ${String(cause)}`);
      if (attempt === this.attempts) this.reconnect(error, failures + 1);
      throw this.ending ?? error;
    });
    if (this.ending || attempt !== this.attempts) {
      own.socket.close();
      throw this.ending;
    }
    this.socket = own.socket;
    this.tokenUser = own.user;
    this.isLocal = own.socket.isLocal ?? false;
    this.hasOpened = true;
    this.expect(false);
    this.hold();
    this.transmit(GREETING_ID, { type: "hello" });
    this.unsent = [...this.receivers.keys()].map((id) => [id]);
    this.flush();
    this.enter("open");
  }

  private reconnect(reason: LiveliteError, failures = 1): void {
    if (this.ending) return;
    this.hangUp();
    if (this.ending) return;
    this.timer = setTimeout(() => this.redial(failures), delayAfter(failures));
    this.hold();
    this.enter("reconnecting", reason);
  }

  private redial(failures: number): void {
    clearTimeout(this.timer);
    this.open(failures).catch(() => {});
  }

  /** The browser is back online. */
  private readonly wake = (): void => {
    if (this.isLocal) return;
    if (this.state === "reconnecting") this.redial(0);
    else if (this.state === "open") this.ping(PROOF_MS);
  };

  private ping(timeout: number): void {
    this.socket?.send('{"type":"ping"}');
    this.expect(true, timeout);
  }

  /** Waits for any word from the server. */
  private expect(wasPinged: boolean, timeout = SILENCE_MS): void {
    if (this.isLocal) return;
    this.expectAgainAt = wasPinged ? 0 : performance.now() + SILENCE_MS / 100;
    clearTimeout(this.timer);
    this.timer = setTimeout(
      () => (wasPinged ? this.reconnect(broken("the server is silent")) : this.ping(SILENCE_MS)),
      timeout,
    );
  }

  /** After a message that cannot be applied, the rows would be wrong. A new connection starts from what is known. */
  private receive(text: string): void {
    if (this.waiting) return void this.waiting.push(text);
    if (!this.isLocal && performance.now() >= this.expectAgainAt) this.expect(false);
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
