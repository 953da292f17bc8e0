/** The writes that have had no answer. Where the server remembers writes, each has an id, and is sent until it is answered. */

import type { Handle, Link, Receiver } from "./link.js";
import type { Message } from "./messages.js";
import { type Sent, identityOf, sentNow, unknown } from "./once.js";
import { LiveliteError, randomId } from "./values.js";

export interface PendingWrite {
  id: string;
  /** The fields of its request: `name` or `sql`, and `params`; or `writes`. */
  write: object;
  /** Whether it would survive a reload. */
  isStored: boolean;
  /** Why the server cannot take the write for now. */
  error?: LiveliteError;
}

export interface RefusedWrite {
  id: string;
  write: object;
  error: LiveliteError;
}

export interface Answer {
  done: Message;
  /** The id under which the server remembers the write. */
  writeId: string | undefined;
}

export interface Outbox {
  /** Replaced whenever the lists change, other than by their length. */
  readonly revision?: object;
  readonly count: number;
  send(fields: object): Promise<Answer>;
  pending(): PendingWrite[];
  refused(): RefusedWrite[];
  dismiss(id: string): Promise<boolean>;
}

class Write implements Receiver {
  private readonly handle: Handle;
  private sent: Sent | undefined;
  private user: string | undefined;

  constructor(
    readonly id: string,
    readonly fields: object,
    private readonly link: Link,
    private readonly settle: (outcome: Answer | LiveliteError) => void,
  ) {
    this.user = link.user;
    this.handle = link.register(this);
  }

  get wasSent(): boolean {
    return this.sent !== undefined;
  }

  request(): object | null | undefined {
    const [{ greeting, user }, { wasSent }] = [this.link, this];
    if (!greeting) return undefined;
    const identity =
      (this.user ??= user) === user
        ? identityOf(this.id, (this.sent ??= sentNow(greeting)), wasSent, greeting)
        : this.disowned();
    if (!(identity instanceof LiveliteError)) return { type: "execute", ...identity, ...this.fields };
    // The link may be in the midst of registering this write.
    queueMicrotask(() => this.end(identity));
    return null;
  }

  receive(done: Message): void {
    this.end({ done, writeId: this.sent?.memory ? this.id : undefined });
  }

  interrupted(): void {
    if (this.sent?.memory === 0) this.end(unknown("the connection broke before the write was answered"));
  }

  fail(error: LiveliteError): void {
    this.end(
      this.link.isClosing && this.sent
        ? unknown("the client was closed before the write was answered")
        : error,
    );
  }

  private disowned(): LiveliteError {
    const why = "the write was made by another user than the token now names";
    return this.sent ? unknown(why) : new LiveliteError("unauthorized", why);
  }

  private end(outcome: Answer | LiveliteError): void {
    this.handle.leave();
    this.settle(outcome);
  }
}

/** The writes of a client without a storage. */
export class MemoryOutbox implements Outbox {
  private readonly writes = new Map<string, Write>();
  /** With the count of writes made, it gives each write an id that no other client has. */
  private readonly prefix = randomId();
  private made = 0;

  constructor(
    /** The link for writes. It may be opened by this call. */
    private readonly link: () => Link,
    private readonly onChange: () => void = () => {},
  ) {}

  get count(): number {
    return this.writes.size;
  }

  send(fields: object): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const id = `${this.prefix}-${++this.made}`;
      const settle = (outcome: Answer | LiveliteError): void => {
        this.writes.delete(id);
        if (outcome instanceof LiveliteError) reject(outcome);
        else resolve(outcome);
        this.onChange();
      };
      this.writes.set(id, new Write(id, fields, this.link(), settle));
      this.onChange();
    });
  }

  pending(): PendingWrite[] {
    return Array.from(this.writes.values(), ({ id, fields }) => ({ id, write: fields, isStored: false }));
  }

  refused(): RefusedWrite[] {
    return [];
  }

  async dismiss(id: string): Promise<boolean> {
    const write = this.writes.get(id);
    if (!write || write.wasSent) return false;
    write.fail(dismissed());
    return true;
  }
}

export function dismissed(): LiveliteError {
  return new LiveliteError("closed", "the write was dismissed before it was sent");
}
