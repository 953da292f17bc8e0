/** The writes of a client with a storage. The client takes one turn at the shared queue after another, whenever it has news. */

import type { Handle, Link } from "../link.js";
import type { Greeting } from "../messages.js";
import { unknown } from "../once.js";
import { type Answer, type Outbox, type PendingWrite, type RefusedWrite, dismissed } from "../outbox.js";
import type { OnStoredWriteError } from "../store.js";
import { LiveliteError } from "../values.js";
import { type Entry, type Failure, type Outcome, type Queue, type Turn, advance, isOf } from "./queue.js";
import { Sender, failed } from "./sender.js";
import type { WriteKeeper } from "./writes.js";

/** A write that this client has made. */
interface Own {
  entry: Omit<Entry, "order">;
  bytes: number;
  settle(outcome: Answer | LiveliteError): void;
  /** Keeps the write's place among the client's other requests. */
  place: Handle;
  /** Whether the requests before it have left on the present connection. */
  isReached: boolean;
  hasHadTurn: boolean;
}

interface Options {
  maxBytes: number;
  onChange(): void;
  onError: OnStoredWriteError | undefined;
}

function errorOf(failure: Failure): LiveliteError {
  return new LiveliteError(failure.code, failure.message, failure);
}

export class StoredOutbox implements Outbox {
  revision = {};
  private queue: Queue = { entries: [] };
  private storedIds = new Set<string>();
  private readonly own = new Map<string, Own>();
  private ownBytes = 0;
  private made = 0;
  /** What has yet to be stored. */
  private readonly outcomes = new Map<string, Outcome | null>();
  private readonly dismissed = new Map<string, Failure>();
  /** The refusals that `onError` has been given. */
  private readonly reported = new Set<string>();
  private readonly sender: Sender;
  private nextTurn: Promise<void> | undefined;
  private lastTurn = Promise.resolve();
  private isTurning = false;
  /** That of the connection for which the last turn has claimed writes. */
  private claimedFor: Greeting | undefined;

  constructor(
    private readonly link: Link,
    private readonly keeper: WriteKeeper,
    private readonly options: Options,
  ) {
    const askForTurn = (): void => void (link.isClosing || this.askForTurn());
    this.sender = new Sender(link, (id, outcome) => this.hear(id, outcome), askForTurn);
    keeper.onChange = askForTurn;
    link.listen(() => {
      if (!link.isClosing) return askForTurn();
      this.sender.close();
      void this.askForTurn().then(() => keeper.close());
    });
    askForTurn();
  }

  get count(): number {
    return this.pending().length;
  }

  send(fields: object): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.link.isClosing) throw this.link.reason;
      if (this.ownBytes > this.options.maxBytes)
        throw new LiveliteError("busy", "the storage is full of writes that are still pending");
      const { client } = this.keeper;
      const id = `${client}-${++this.made}`;
      const place = this.link.register({
        request: () => this.reach(id),
        receive() {},
        interrupted: () => (own.isReached = false),
        // The storage keeps the write for the next client.
        fail: () => reject(unknown("the client was closed before the write was answered")),
      });
      const own: Own = {
        entry: { id, fields, owner: client, user: this.userIn(this.queue) },
        bytes: new Blob([JSON.stringify(fields)]).size,
        settle: (outcome) => (outcome instanceof LiveliteError ? reject(outcome) : resolve(outcome)),
        place,
        isReached: false,
        hasHadTurn: false,
      };
      this.own.set(id, own);
      this.ownBytes += own.bytes;
      this.tell();
      void this.askForTurn();
    });
  }

  pending(): PendingWrite[] {
    const unqueued = [...this.own.values()].filter((own) => !own.hasHadTurn).map((own) => own.entry);
    const all = [...this.queue.entries, ...unqueued].filter((entry) => this.isPending(entry));
    return all.map(({ id, fields }) => ({
      id,
      write: fields,
      isStored: this.storedIds.has(id),
      error: this.sender.faults.get(id),
    }));
  }

  refused(): RefusedWrite[] {
    return this.queue.entries.flatMap(({ id, fields, owner, user, outcome }) => {
      const isUnheard = this.keeper.isGone(owner) || this.reported.has(id);
      const isListed = isUnheard && this.outcomes.get(id) !== null && this.isShown({ user });
      return isListed && outcome && "error" in outcome
        ? [{ id, write: fields, error: errorOf(outcome.error) }]
        : [];
    });
  }

  async dismiss(id: string): Promise<boolean> {
    const has = (writes: { id: string }[]): boolean => writes.some((write) => write.id === id);
    if (has(this.refused())) this.outcomes.set(id, null);
    else if (has(this.pending())) this.dismissed.set(id, dismissed());
    else return false;
    await this.askForTurn();
    this.dismissed.delete(id);
    return !has(this.pending());
  }

  /** There is none while the first attempt to connect may yet tell. */
  private userIn(queue: Queue): string | undefined {
    return this.link.user ?? (this.link.state === "reconnecting" ? queue.user : undefined);
  }

  private isShown(entry: Pick<Entry, "user">): boolean {
    return isOf(entry, this.link.user ?? this.queue.user);
  }

  private isPending(entry: Omit<Entry, "order">): boolean {
    return !entry.outcome && !this.outcomes.has(entry.id) && this.isShown(entry);
  }

  /** Resolves after a turn that begins later than this call. */
  private askForTurn(): Promise<void> {
    return (this.nextTurn ??= this.lastTurn = this.lastTurn.then(() => this.takeTurn()));
  }

  private async takeTurn(): Promise<void> {
    this.nextTurn = undefined;
    this.isTurning = true;
    const [outcomes, writes] = [new Map(this.outcomes), [...this.own.values()]];
    const change = (queue: Queue): Queue => advance(queue, this.turnOf(queue, writes, outcomes));
    try {
      this.queue = await this.keeper.change(change);
      this.storedIds = new Set(this.queue.entries.map(({ id }) => id));
      outcomes.forEach((outcome, id) => outcome === this.outcomes.get(id) && this.outcomes.delete(id));
    } catch (cause) {
      // A connected client can send what it cannot store.
      if (this.link.state === "reconnecting") this.refuseLargest(writes, cause);
      this.queue = change(this.queue);
      outcomes.forEach((_, id) => this.storedIds.has(id) || this.outcomes.delete(id));
    }
    this.isTurning = false;
    if (this.link.isClosing) return;
    writes.forEach((own) => (own.hasHadTurn = true));
    this.queue.entries.forEach((entry) => this.take(entry));
    this.sendClaimed();
    this.link.flush();
    this.tell();
  }

  private turnOf(queue: Queue, writes: Own[], outcomes: Turn["outcomes"]): Turn {
    const { link, keeper, sender } = this;
    const user = this.userIn(queue);
    const waiting = writes.filter(({ entry }) => this.own.has(entry.id));
    for (const own of waiting) if (own.entry.user === undefined) own.entry = { ...own.entry, user };
    this.claimedFor = link.greeting;
    return {
      client: keeper.client,
      user,
      isGone: keeper.isGone,
      own: waiting.map((own) => own.entry),
      outcomes,
      dismissed: this.dismissed,
      takesRefusals: this.options.onError !== undefined && !link.isClosing,
      sending: sender.stamp(),
      flying: sender.flying,
      carried: sender.carried,
    };
  }

  /** The next turn tries the other writes without it. */
  private refuseLargest(writes: Own[], cause: unknown): void {
    const isNew = ({ entry: { id } }: Own): boolean =>
      this.own.has(id) && !this.storedIds.has(id) && !this.sender.carried.has(id);
    const [largest] = writes.filter(isNew).sort((one, other) => other.bytes - one.bytes);
    const error = new LiveliteError(
      "not_stored",
      `the client is offline, and cannot store the write: ${String(cause)}`,
    );
    if (largest) this.hear(largest.entry.id, failed(error));
  }

  /** Takes in what the queue says of a write. */
  private take(entry: Entry): void {
    const [{ id, outcome }, own] = [entry, this.own.get(entry.id)];
    if (own) own.entry = { ...own.entry, sent: entry.sent };
    if (!outcome || entry.owner !== this.keeper.client || this.outcomes.has(id)) return;
    if (own) this.hear(id, outcome);
    else if ("error" in outcome && !this.reported.has(id)) void this.report(entry, errorOf(outcome.error));
  }

  /** If the listener throws, the refusal stays. */
  private async report({ id, fields }: Entry, error: LiveliteError): Promise<void> {
    this.reported.add(id);
    try {
      await this.options.onError?.(error, fields);
      this.outcomes.set(id, null);
      await this.askForTurn();
    } catch (thrown) {
      console.error("livelite: a listener threw", thrown);
    }
  }

  private hear(id: string, outcome: Outcome): void {
    const own = this.own.get(id);
    this.outcomes.set(id, own ? null : outcome);
    this.sender.forget(id);
    void this.askForTurn();
    if (!own) return;
    this.own.delete(id);
    this.ownBytes -= own.bytes;
    own.place.leave();
    own.settle(
      "done" in outcome
        ? { done: outcome.done, writeId: own.entry.sent?.memory ? id : undefined }
        : errorOf(outcome.error),
    );
    this.tell();
  }

  /** The link has come to a write's place. Later requests wait until the write has had its chance to leave. */
  private reach(id: string): null | undefined {
    const [own, { greeting }] = [this.own.get(id), this.link];
    if (!own?.hasHadTurn || this.isTurning || !greeting || greeting !== this.claimedFor) return undefined;
    own.isReached = true;
    this.sendClaimed();
    return null;
  }

  private sendClaimed(): void {
    if (!this.sender.stamp() || this.link.greeting !== this.claimedFor) return;
    let before: string | undefined;
    for (const entry of this.queue.entries) {
      const { id, sent } = entry;
      if (!this.isPending(entry)) continue;
      if (!this.sender.flying.has(id)) {
        if (sent?.by !== this.keeper.client || this.own.get(id)?.isReached === false) return;
        this.sender.send(entry, sent, before);
      }
      if (this.sender.flying.has(id)) before = id;
    }
  }

  private tell(): void {
    this.revision = {};
    this.options.onChange();
  }
}
