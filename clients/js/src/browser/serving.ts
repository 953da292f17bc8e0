/** Carries messages between the engine and its sessions' ports, and gives the engine its turns. */

import type { Engine } from "livelite-engine";

import {
  type Call,
  type Failure,
  type FromEngine,
  type Port,
  type Returned,
  type ToEngine,
  failureOf,
} from "./signals.js";
import { Uplink } from "./uplink.js";

export class Serving {
  private readonly uplink: Uplink | undefined;
  private readonly ports = new Map<number, Port>();
  private lastNumber = 0;
  private checking: Promise<void> | undefined;
  private timer: { id: ReturnType<typeof setTimeout>; due: number } | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly id: string,
    server: string | undefined,
    /** While it returns a promise, it is not known that the engine's files are still there, and the answers wait. */
    private readonly checkFiles: () => Promise<void> | undefined = () => undefined,
  ) {
    const device = engine.uplink();
    this.uplink = device && new Uplink(server as string, device, () => this.turn());
  }

  /** Returns what ends the session. */
  admit(port: Port): () => void {
    const client = ++this.lastNumber;
    const leave = (): void => {
      if (!this.ports.delete(client)) return;
      port.close();
      this.engine.disconnect(client);
      this.turn();
    };
    this.ports.set(client, port);
    port.onmessage = ({ data }: MessageEvent<ToEngine>) => {
      if (!this.ports.has(client)) return;
      this.checking ??= this.checkFiles()?.then(() => (this.checking = undefined));
      if (Array.isArray(data)) data.forEach((message) => this.engine.receive(client, message));
      else if (data.kind === "leave") return leave();
      else this.post(client, { kind: "returned", id: data.id, ...this.call(data) });
      this.turn();
    };
    port.postMessage({ kind: "joined", engine: this.id } satisfies FromEngine);
    return leave;
  }

  close(): void {
    clearTimeout(this.timer?.id);
    this.ports.forEach((port) => port.close());
    this.ports.clear();
    this.uplink?.close();
    this.engine.close();
  }

  private call(call: Call): { value?: Returned; failure?: Failure } {
    try {
      return {
        value: call.kind === "export" ? this.engine.export() : this.engine.import(call.bytes, call.wal),
      };
    } catch (thrown) {
      return { failure: failureOf(thrown) };
    }
  }

  /** The answers leave before the step, which may refresh a slow query. */
  private turn(): void {
    for (let hasMore = true; hasMore; this.flush()) hasMore = this.engine.work();
    this.uplink?.turn();
    const delay = this.engine.step();
    this.flush();
    const due = performance.now() + (delay ?? Infinity);
    if (due >= (this.timer?.due ?? Infinity)) return;
    clearTimeout(this.timer?.id);
    this.timer = {
      due,
      id: setTimeout(() => ((this.timer = undefined), this.turn()), Math.ceil(delay ?? 0)),
    };
  }

  private flush(): void {
    const ready = new Map<number, string[]>();
    this.engine.send((client, message) => ready.get(client)?.push(message) ?? ready.set(client, [message]));
    ready.forEach((messages, client) => this.post(client, messages));
  }

  private post(client: number, message: FromEngine): void {
    const post = (): void => this.ports.get(client)?.postMessage(message);
    if (this.checking) this.checking.then(post).catch(reportError);
    else post();
  }
}
