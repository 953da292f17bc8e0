/**
 * Sends the writes that a client has claimed in the queue.
 *
 * Each write names the one before it. So when the server cannot take a write for now, no later write overtakes that write.
 */

import type { Link } from "../link.js";
import { type Sent, identityOf, sentNow, unknown } from "../once.js";
import { delayAfter } from "../retry.js";
import { LiveliteError } from "../values.js";
import type { Entry, Outcome } from "./queue.js";

/** With these codes the server says that the fault is its own, and that it has written nothing. */
const PASSING = ["busy", "internal"];

export function failed({ code, message, constraint, index }: LiveliteError): Outcome {
  return { error: { code, message, constraint, index } };
}

export class Sender {
  readonly flying = new Set<string>();
  readonly carried = new Set<string>();
  /** Why each write that is held has failed the last time. */
  readonly faults = new Map<string, LiveliteError>();
  private pause: ReturnType<typeof setTimeout> | undefined;
  private failures = 0;

  constructor(
    private readonly link: Link,
    private readonly onOutcome: (id: string, outcome: Outcome) => void,
    /** Hears that writes are held, or are due again. */
    private readonly onChange: () => void,
  ) {}

  /** The stamp for a write that leaves now, unless none can. */
  stamp(): Sent | undefined {
    return this.link.greeting && this.pause === undefined ? sentNow(this.link.greeting) : undefined;
  }

  send({ id, fields }: Entry, sent: NonNullable<Entry["sent"]>, after: string | undefined): void {
    const [{ greeting = {} }, isRepeat] = [this.link, Boolean(sent.isShared) || this.carried.has(id)];
    const identity = identityOf(id, sent, isRepeat, greeting);
    if (identity instanceof LiveliteError) return this.onOutcome(id, failed(identity));
    const isRemembered = identity.write_id !== undefined;
    const land = (outcome?: Outcome): void => {
      handle.leave();
      this.flying.delete(id);
      if (outcome) this.onOutcome(id, outcome);
    };
    this.flying.add(id);
    this.carried.add(id);
    const request = { type: "execute", ...identity, after: isRemembered ? after : undefined, ...fields };
    const handle = this.link.sendNow(request, {
      receive: (done) => {
        this.failures = 0;
        land({ done });
      },
      interrupted: () =>
        land(
          isRemembered ? undefined : failed(unknown("the connection broke before the write was answered")),
        ),
      fail: (error) => {
        if (!isRemembered || !PASSING.includes(error.code)) return land(failed(error));
        land();
        if (!isRepeat) this.carried.delete(id);
        this.hold(id, error);
      },
    });
  }

  forget(id: string): void {
    this.carried.delete(id);
    this.faults.delete(id);
  }

  close(): void {
    clearTimeout(this.pause);
  }

  private hold(id: string, error: LiveliteError): void {
    this.faults.set(id, error);
    this.pause ??= setTimeout(() => {
      this.pause = undefined;
      this.onChange();
    }, delayAfter(++this.failures));
    this.onChange();
  }
}
