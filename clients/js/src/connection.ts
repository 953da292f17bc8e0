/** One connection that comes back by itself, and notices when the other end has gone silent. */

import { delayAfter } from "./retry.js";
import { LiveliteError } from "./values.js";

/** After this much silence the server is pinged, and after as much again it is given up. */
const SILENCE_MS = 20_000;
/** When the browser has been offline, a connection that still looks open has so long to answer. */
const PROOF_MS = 3000;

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

function broken(why: string): LiveliteError {
  return new LiveliteError("closed", `the connection broke: ${why}`);
}

export abstract class Connection {
  state: ConnectionState = "connecting";
  /** Why it is reconnecting or closed. */
  reason: LiveliteError | undefined;
  hasOpened = false;
  /** Whom the last token or greeting has named. It is empty for someone without a name. */
  user: string | undefined;
  readonly ready: Promise<void>;
  protected readonly listeners: ((isGreeting?: boolean) => void)[] = [];
  protected socket: Socket | undefined;
  protected tokenUser: string | undefined;
  protected ending: LiveliteError | undefined;
  /** Only the latest attempt to connect counts. */
  private attempts = 0;
  private isLocal = false;
  private timer: ReturnType<typeof setTimeout> | undefined;
  /** Setting a timer costs more than a message does, so a stream of messages sets it only now and then. */
  private expectAgainAt = 0;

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

  close(error = new LiveliteError("closed", "the client is closed")): void {
    const ending = (this.ending ??= error);
    globalThis.removeEventListener?.("online", this.wake);
    this.hangUp(ending);
    this.enter("closed", ending);
  }

  protected abstract opened(): void;

  protected abstract receive(text: string): void;

  /** The socket has been closed, or an attempt to open one has failed. */
  protected abstract hungUp(wasOpen: boolean, reason: LiveliteError): void;

  /** Whether the connection is to keep the process running. */
  protected get isNeeded(): boolean {
    return true;
  }

  protected hold(): void {
    const { isNeeded } = this;
    this.socket?.hold?.(isNeeded);
    if (this.isLocal) (this.timer as Partial<NodeJS.Timeout> | undefined)?.[isNeeded ? "ref" : "unref"]?.();
  }

  private enter(state: ConnectionState, reason?: LiveliteError): void {
    if (this.state === state && this.reason?.message === reason?.message) return;
    [this.state, this.reason] = [state, reason];
    this.listeners.forEach((listener) => listener());
  }

  private hangUp(reason: LiveliteError): void {
    const socket = this.socket;
    this.socket = undefined;
    clearTimeout(this.timer);
    socket?.close();
    this.hungUp(socket !== undefined, reason);
  }

  private async open(failures: number): Promise<void> {
    const attempt = ++this.attempts;
    const own: { socket?: Socket; user?: string } = {};
    const isOwn = (): boolean => this.socket !== undefined && this.socket === own.socket;
    own.socket = await this.dial({
      user: (user) => attempt === this.attempts && (this.user = own.user = user),
      message: (text) => isOwn() && this.hear(text),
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
    this.opened();
    if (this.socket) this.enter("open");
  }

  protected reconnect(reason: LiveliteError, failures = 1): void {
    if (this.ending) return;
    this.hangUp(reason);
    if (this.ending) return;
    this.timer = setTimeout(() => this.redial(failures), delayAfter(failures));
    this.hold();
    this.enter("reconnecting", reason);
  }

  protected redial(failures: number): void {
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

  private hear(text: string): void {
    if (!this.isLocal && performance.now() >= this.expectAgainAt) this.expect(false);
    this.receive(text);
  }
}
