/** Carries a device's messages between the engine and its server. */

import type { Uplink as Engine } from "livelite-engine";

import { Connection } from "../connection.js";
import { dialServers } from "../socket.js";
import { LiveliteError } from "../values.js";
import { failureOf } from "./signals.js";

/** How long a write waits after it has failed for a passing reason. */
const RETRY_MS = 1000;

/** The connections with one token. */
class Server extends Connection {
  /** The messages that have come together share one rebase. */
  private unread: string[] = [];
  private readonly turns = new MessageChannel();
  /** How many connections in a row have been of no use. */
  private failures = 0;

  constructor(
    url: string,
    token: string,
    private readonly engine: Engine,
    private readonly changed: () => void,
  ) {
    super(dialServers([url], token));
    this.turns.port1.onmessage = () => (this.read(), changed());
  }

  send(): void {
    if (this.socket) this.attempt(() => this.engine.outgoing().forEach((text) => this.socket?.send(text)));
  }

  override close(error: LiveliteError): void {
    super.close(error);
    this.turns.port1.close();
  }

  protected opened(): void {
    this.attempt(() => this.engine.connected());
    this.changed();
  }

  protected receive(text: string): void {
    if (this.unread.push(text) === 1) this.turns.port2.postMessage(null);
  }

  /** What has come before the end still counts, and may say why it has ended. */
  protected override reconnect(reason: LiveliteError, failures = this.failures + 1): void {
    if (this.isClosing || (this.unread.length > 0 && !this.read())) return;
    super.reconnect(reason, failures);
    this.changed();
  }

  protected hungUp(_: boolean, { code, message }: LiveliteError): void {
    this.unread = [];
    this.failures = this.engine.disconnected(code, message) ? 0 : this.failures + 1;
  }

  private read(): boolean {
    return this.attempt(() => this.engine.receive(this.unread.splice(0)));
  }

  /** Returns whether the work has succeeded. */
  private attempt(work: () => void): boolean {
    try {
      work();
      return true;
    } catch (thrown) {
      const { code, message } = failureOf(thrown);
      this.reconnect(new LiveliteError(code, message));
      return false;
    }
  }
}

export class Uplink {
  private server: Server | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly url: string,
    private readonly engine: Engine,
    /** Has the engine take a turn, which ends with `turn`. */
    private readonly changed: () => void,
  ) {}

  /** Acts on what the engine's clients have done. */
  turn(): void {
    const token = this.engine.take_login();
    if (token !== undefined) {
      this.server?.close(new LiveliteError("closed", "the device connects with its new token"));
      this.server = new Server(this.url, token, this.engine, this.changed);
    }
    this.server?.send();
    if (this.timer || !this.engine.is_holding()) return;
    this.timer = setTimeout(() => ((this.timer = undefined), this.engine.retry(), this.changed()), RETRY_MS);
  }

  close(): void {
    clearTimeout(this.timer);
    this.server?.close(new LiveliteError("closed", "the device is closed"));
    this.engine.free();
  }
}
