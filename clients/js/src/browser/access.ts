/** A client's way to the engine, in whichever tab that runs. Each connection is a session on one engine. */

import type { Dial, Socket, SocketEvents } from "../connection.js";
import { holdLock, whenGone } from "../locks.js";
import { LiveliteError, randomId } from "../values.js";
import { type Files, Owner } from "./owner.js";
import type { Call, FromEngine, Port, Returned, ToEngine, ToWorker } from "./signals.js";

class Session implements Socket {
  readonly id = `livelite/browser session ${randomId()}`;
  readonly isLocal = true;
  readonly ending = new AbortController();
  /** The id of the engine that has let it in. */
  engine: string | undefined;
  /** Whether it holds its lock, and so may ask to join. */
  isPrepared = false;
  private port: Port | undefined;
  private unsent: string[] = [];
  private readonly calls = new Map<number, (returned: Extract<FromEngine, { kind: "returned" }>) => void>();
  private lastCall = 0;

  constructor(
    private readonly events: SocketEvents,
    private readonly opened: (session: Session) => void,
  ) {}

  listenToOthers(): void {
    if (!(this.port instanceof BroadcastChannel)) this.listen(new BroadcastChannel(this.id));
  }

  listen(port: Port): void {
    this.port?.close();
    this.port = port;
    port.onmessage = ({ data }: MessageEvent<FromEngine>) => {
      if (Array.isArray(data)) return data.forEach((message) => this.events.message(message));
      if (data.kind === "returned") return this.calls.get(data.id)?.(data);
      this.engine = data.engine;
      if (port instanceof BroadcastChannel)
        whenGone(data.engine, () => this.events.close(), this.ending.signal);
      this.opened(this);
    };
  }

  /** What is sent in one go can share a commit. */
  send(text: string): void {
    if (this.unsent.push(text) === 1) queueMicrotask(() => this.flush());
  }

  call(call: Call): Promise<Returned | undefined> {
    const id = ++this.lastCall;
    this.flush();
    this.post({ ...call, id });
    return new Promise((resolve, reject) =>
      this.calls.set(id, ({ value, failure }) => {
        this.calls.delete(id);
        return failure ? reject(new LiveliteError(failure.code, failure.message)) : resolve(value);
      }),
    );
  }

  broken(): void {
    this.events.close();
  }

  close(): void {
    this.flush();
    this.post({ kind: "leave" });
    this.port?.close();
    this.port = undefined;
    this.ending.abort();
    const failure = { code: "outcome_unknown", message: "the engine has stopped before it answered" };
    this.calls.forEach((settle, id) => settle({ kind: "returned", id, failure }));
  }

  private flush(): void {
    if (this.unsent.length > 0) this.post(this.unsent.splice(0));
  }

  private post(message: ToEngine): void {
    this.port?.postMessage(message);
  }
}

export class Access {
  private readonly owner: Owner;
  /** Each session that has not been closed, and what ends the wait for it. */
  private readonly sessions = new Map<Session, (error: LiveliteError) => void>();
  /** Hears that the database cannot be had any more. */
  onFailure: (error: LiveliteError) => void = () => {};

  constructor(
    private readonly name: string | undefined,
    files: Files,
  ) {
    if (!globalThis.Worker)
      throw new LiveliteError("not_found", "livelite/browser needs a browser: in Node, use livelite/node");
    if (name !== undefined && !navigator.locks)
      throw new LiveliteError(
        "not_found",
        "a browser has its file system (OPFS) only for pages on HTTPS or on localhost",
      );
    this.owner = new Owner(name, files, {
      ready: (engine) => {
        this.joined().forEach((session) => session.engine === engine || session.broken());
        this.sessions.forEach((_, session) => this.join(session));
      },
      broken: () => this.joined().forEach((session) => session.broken()),
      failed: (error) => {
        this.sessions.forEach((refuse) => refuse(error));
        this.onFailure(error);
        this.close();
      },
    });
  }

  readonly dial: Dial = (events) =>
    new Promise((resolve, reject) => {
      const session = new Session(events, (opened) => {
        this.owner.hasRun = true;
        resolve(opened);
      });
      this.sessions.set(session, reject);
      session.ending.signal.addEventListener("abort", () => this.sessions.delete(session));
      const prepared = (): void => {
        session.isPrepared = true;
        this.join(session);
      };
      // The engine frees the session when this lock is let go.
      const locked =
        this.name === undefined ? Promise.resolve() : holdLock(session.id, session.ending.signal);
      locked.then(prepared, () => {});
    });

  async call(call: Call): Promise<Returned | undefined> {
    const [session] = this.joined();
    if (!session) throw new LiveliteError("busy", "the engine is moving to another tab: try again");
    return session.call(call);
  }

  close(): void {
    this.sessions.forEach((refuse, session) => {
      refuse(new LiveliteError("closed", "the client is closed"));
      session.close();
    });
    this.owner.close();
  }

  private joined(): Session[] {
    return [...this.sessions.keys()].filter((session) => session.engine);
  }

  private join(session: Session): void {
    const { worker } = this.owner;
    if (!session.isPrepared || session.engine || session.ending.signal.aborted) return;
    if (worker) {
      const { port1, port2 } = new MessageChannel();
      session.listen(port1);
      worker.postMessage({ kind: "join", port: port2 } satisfies ToWorker, [port2]);
    } else if (this.name !== undefined) {
      session.listenToOthers();
      this.owner.announce({ kind: "join", session: session.id });
    }
  }
}
