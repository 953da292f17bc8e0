/** One connection that comes back by itself, and the requests and streams that ride on it. */

import { type Socket, openSocket } from "./socket.js";
import { LiveliteError, type WireValue } from "./values.js";

const FIRST_DELAY_MS = 100;
const LAST_DELAY_MS = 30_000;
const CONNECT_MS = 10_000;
/** After this much silence the server is asked for a word, and after as much again it is given up. */
const SILENCE_MS = 20_000;

export type ConnectionState = "connecting" | "open" | "reconnecting" | "closed";
export type Token = string | (() => string | undefined | Promise<string | undefined>);

export type Operation =
  | { op: "insert"; at: number; row: WireValue[] }
  | { op: "delete"; at: number }
  | { op: "update"; at: number; row?: WireValue[]; set?: [number, WireValue][] }
  | { op: "move"; from: number; to: number };

/** Any message from the server. Which fields it has depends on its type. */
export interface Message {
  type: string;
  id: string | null;
  version: number;
  hash: string;
  more?: boolean;
  final?: boolean;
  code: string;
  message: string;
  columns?: string[];
  key?: number[] | null;
  rows?: WireValue[][];
  ops?: Operation[];
  [field: string]: unknown;
}

/** Whatever waits for messages under one id. */
export interface Rider {
  /** The request to send on a new connection. */
  request(): object;
  receive(message: Message): void;
  /** The connection has broken after the request was sent. */
  interrupted?(): void;
  fail(error: LiveliteError): void;
}

export class Link {
  state: ConnectionState = "connecting";
  readonly ready: Promise<void>;
  /** Hears every message, also those of riders that have left. */
  onMessage: ((message: Message) => void) | undefined;
  private readonly riders = new Map<string, Rider>();
  private socket: Socket | undefined;
  private lastId = 0;
  private nextUrl = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private ending: LiveliteError | undefined;

  constructor(
    private readonly urls: readonly URL[],
    private readonly token: Token | undefined,
    private readonly onState: () => void,
  ) {
    this.ready = this.dial();
    this.ready.catch((error: LiveliteError) => this.close(error));
  }

  get isClosing(): boolean {
    return this.ending !== undefined;
  }

  /** Returns what takes the rider off again. */
  board(rider: Rider): (tellServer?: boolean) => void {
    const id = String(++this.lastId);
    this.riders.set(id, rider);
    if (this.ending) queueMicrotask(() => this.close());
    else if (this.state === "open") this.send(id, rider.request());
    return (tellServer = false) => {
      if (this.riders.delete(id) && tellServer && this.state === "open")
        this.send(id, { type: "unsubscribe" });
    };
  }

  ask(request: { type: string; [field: string]: unknown }): Promise<Message> {
    return new Promise((resolve, reject) => {
      const leave = this.board({
        request: () => request,
        receive(message) {
          leave();
          resolve(message);
        },
        interrupted() {
          if (request.type !== "execute") return;
          leave();
          reject(
            new LiveliteError(
              "outcome_unknown",
              "the connection broke before the write was answered: it may have happened",
            ),
          );
        },
        fail: reject,
      });
    });
  }

  close(error = new LiveliteError("closed", "the client is closed")): void {
    const ending = (this.ending ??= error);
    this.hangUp();
    const riders = [...this.riders.values()];
    this.riders.clear();
    this.enter("closed");
    riders.forEach((rider) => rider.fail(ending));
  }

  private send(id: string, request: object): void {
    this.socket?.send(JSON.stringify({ ...request, id }));
  }

  private enter(state: ConnectionState): void {
    if (this.state === state) return;
    this.state = state;
    this.onState();
  }

  private hangUp(): void {
    const socket = this.socket;
    this.socket = undefined;
    clearTimeout(this.timer);
    socket?.close();
    if (socket) [...this.riders.values()].forEach((rider) => rider.interrupted?.());
  }

  /** Tries each address once, starting after the one last used. */
  private async dial(): Promise<void> {
    let failure = new LiveliteError("bad_request", "there is no address to connect to");
    for (let left = this.urls.length; left > 0 && !this.ending; left--) {
      try {
        return await this.open(new URL(this.urls[this.nextUrl++ % this.urls.length] as URL));
      } catch (error) {
        failure =
          error instanceof LiveliteError
            ? error
            : new LiveliteError("closed", `cannot connect: ${String(error)}`);
      }
    }
    throw this.ending ?? failure;
  }

  private async open(url: URL): Promise<void> {
    const token = typeof this.token === "function" ? await this.token() : this.token;
    if (token) url.searchParams.set("token", token);
    let settle: (isOpen: boolean) => void = () => {};
    const opened = new Promise<boolean>((resolve) => (settle = resolve));
    const patience = setTimeout(() => settle(false), CONNECT_MS);
    const socket: Socket = await openSocket(url, {
      open: () => settle(true),
      message: (text) => this.socket === socket && this.receive(text),
      close: () => (this.socket === socket ? this.reconnect() : settle(false)),
    }).catch((error) => {
      clearTimeout(patience);
      throw error;
    });
    const isOpen = await opened;
    clearTimeout(patience);
    if (!isOpen || this.ending) {
      socket.close();
      throw this.ending ?? (await refusal(url, this.state === "connecting"));
    }
    this.socket = socket;
    this.listen(false);
    this.riders.forEach((rider, id) => this.send(id, rider.request()));
    this.enter("open");
  }

  private reconnect(delay = FIRST_DELAY_MS): void {
    if (this.ending) return;
    this.hangUp();
    const retry = (): void =>
      void this.dial().catch(() => this.reconnect(Math.min(2 * delay, LAST_DELAY_MS)));
    this.timer = setTimeout(retry, delay * (0.5 + Math.random() / 2));
    this.enter("reconnecting");
  }

  private listen(wasAsked: boolean): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (wasAsked) return this.reconnect();
      this.send("0", { type: "hello" });
      this.listen(true);
    }, SILENCE_MS);
  }

  private receive(text: string): void {
    this.listen(false);
    const message = JSON.parse(text) as Message;
    // An error without an id cannot be matched to its request, which would wait for ever.
    if (message.id === null) return this.reconnect();
    const rider = this.riders.get(message.id);
    if (message.type === "error" && message.final) {
      this.riders.delete(message.id);
      rider?.fail(new LiveliteError(message.code, message.message));
    } else {
      rider?.receive(message);
    }
    this.onMessage?.(message);
  }
}

/** A WebSocket does not say why it was refused, but a plain request to the same address does. */
async function refusal(url: URL, shouldAsk: boolean): Promise<LiveliteError> {
  const asked = shouldAsk ? fetch(url, { signal: AbortSignal.timeout(2000) }) : Promise.reject();
  const answer: Partial<Message> = await asked.then((response) => response.json()).catch(() => ({}));
  if (answer.code && answer.code !== "bad_request")
    return new LiveliteError(answer.code, answer.message ?? answer.code);
  return new LiveliteError("closed", `cannot connect to ${url.origin}`);
}
