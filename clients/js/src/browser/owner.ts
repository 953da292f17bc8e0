/**
 * One tab owns a database's worker, by a Web Lock, and the others wait in line for that lock.
 * A tab that is frozen leaves the line. One that stops answering has the lock taken from it.
 */

import { delayAfter } from "../retry.js";
import { LiveliteError } from "../values.js";
import { type Announcement, type FromWorker, type ToWorker, channelOf } from "./signals.js";

const PING_MS = 2000;
const MISSED_PINGS = 3;
/** How long a worker has to close its files by itself. */
const FAREWELL_MS = 1000;

export interface Files {
  startWorker(): Worker;
  wasm: string;
  /** The address that a device's file syncs with. */
  server: string | undefined;
}

export interface OwnerEvents {
  /** An engine has started. That of this tab's own worker comes without an id. */
  ready(engine?: string): void;
  /** This tab's sessions are over, and new ones can be made. */
  broken(): void;
  failed(error: LiveliteError): void;
}

export class Owner {
  /** This tab's worker, once its engine is open. */
  worker: Worker | undefined;
  private starting: Worker | undefined;
  /** Aborting it gives up the lock, or the place in line. */
  private place: AbortController | undefined;
  private readonly channel: BroadcastChannel | undefined;
  private readonly ending = new AbortController();
  private readonly watchdog: ReturnType<typeof setInterval> | undefined;
  private missed = 0;
  /** Whether an engine has let a session of this tab in. From then on, files that cannot be fetched are a passing fault. */
  hasRun = false;
  private failedStarts = 0;

  /** Without a name, the database is in memory, and is this tab's alone. */
  constructor(
    private readonly name: string | undefined,
    private readonly files: Files,
    private readonly events: OwnerEvents,
  ) {
    if (name === undefined) {
      this.start();
      return;
    }
    this.channel = new BroadcastChannel(channelOf(name));
    this.channel.onmessage = ({ data }: MessageEvent<Announcement>) => this.hear(data);
    const { signal } = this.ending;
    const [sleep, wake] = [(): void => this.resign(), (): void => void (this.place || this.queue(false))];
    globalThis.document?.addEventListener("freeze", sleep, { signal });
    globalThis.document?.addEventListener("resume", wake, { signal });
    addEventListener("pagehide", sleep, { signal });
    addEventListener("pageshow", wake, { signal });
    this.watchdog = setInterval(() => this.ping(), PING_MS);
    this.queue(false);
  }

  announce(announcement: Announcement): void {
    if (!this.ending.signal.aborted) this.channel?.postMessage(announcement);
  }

  close(): void {
    const { worker, place } = this;
    this.ending.abort();
    this.channel?.close();
    clearInterval(this.watchdog);
    if (!worker) return this.resign();
    [this.worker, this.starting, this.place] = [undefined, undefined, undefined];
    const end = (): void => (worker.terminate(), place?.abort());
    worker.onmessage = worker.onerror = end;
    worker.postMessage({ kind: "close" } satisfies ToWorker);
    setTimeout(end, FAREWELL_MS);
  }

  private hear(announcement: Announcement): void {
    if (announcement.kind === "gone")
      return this.events.failed(new LiveliteError(announcement.failure.code, announcement.failure.message));
    if (announcement.kind === "ping" && this.starting) this.announce({ kind: "pong" });
    if (announcement.kind === "ready" && !this.starting) this.events.ready(announcement.engine);
    if (announcement.kind === "pong" || announcement.kind === "ready") this.missed = 0;
  }

  /** The owner's page answers while its worker is busy, and its worker while the page is. */
  private ping(): void {
    if (this.starting || !this.place) return;
    if (this.missed++ < MISSED_PINGS) return this.announce({ kind: "ping" });
    this.resign();
    this.queue(true);
  }

  private queue(steal: boolean): void {
    const place = (this.place = new AbortController());
    const given = new Promise((resolve) => place.signal.addEventListener("abort", resolve));
    const own = (): Promise<unknown> => (place.signal.aborted || this.start(), given);
    this.missed = 0;
    navigator.locks
      .request(channelOf(this.name ?? ""), steal ? { steal } : { signal: place.signal }, own)
      .catch((error) => {
        if (place !== this.place) return;
        this.resign();
        // Another tab has taken the lock.
        if ((error as Error).name === "AbortError") this.queue(false);
        else
          this.events.failed(
            new LiveliteError("forbidden", `this page may not use storage: ${String(error)}`),
          );
      });
  }

  private start(): void {
    const worker = (this.starting = this.files.startWorker());
    worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      if (data.kind === "failed")
        return this.failStart(new LiveliteError(data.failure.code, data.failure.message));
      this.worker = worker;
      this.failedStarts = 0;
      this.events.ready();
    };
    worker.onerror = (event) => {
      event.preventDefault();
      const why = event.message ?? "its script cannot be loaded";
      if (!this.worker)
        return this.failStart(new LiveliteError("closed", `the engine's worker does not start: ${why}`));
      if (this.name === undefined)
        return this.events.failed(
          new LiveliteError("internal", `the engine has died, and its database in memory with it: ${why}`),
        );
      console.error(`livelite: the engine has died, and is started again: ${why}`);
      this.stop();
      this.start();
    };
    const { wasm, server } = this.files;
    worker.postMessage({ kind: "open", name: this.name, wasm, server } satisfies ToWorker);
    this.announce({ kind: "pong" });
  }

  /** A tab that cannot fetch the engine leaves the lock to the others, and tries again later. */
  private failStart(error: LiveliteError): void {
    if (!this.hasRun || error.code !== "closed") return this.events.failed(error);
    this.resign();
    setTimeout(
      () => this.ending.signal.aborted || this.place || this.queue(false),
      delayAfter(++this.failedStarts),
    );
  }

  private stop(): void {
    this.starting?.terminate();
    this.worker = this.starting = undefined;
    this.events.broken();
  }

  private resign(): void {
    this.stop();
    this.place?.abort();
    this.place = undefined;
  }
}
