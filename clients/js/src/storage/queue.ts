/**
 * The pending writes of all tabs, in the one order in which they were made.
 *
 * Any connected tab may send any write. A tab first notes that in the queue, so that another tab knows whether the write
 * may have happened. The answer goes back into the queue, until the tab that has made the write has taken the answer.
 */

import type { Message } from "../messages.js";
import type { Sent } from "../once.js";
import type { LiveliteError } from "../values.js";

export type Failure = Pick<LiveliteError, "code" | "message" | "constraint" | "index">;
export type Outcome = { done: Message } | { error: Failure };

export interface Entry {
  readonly id: string;
  /** Those of its `execute`. */
  readonly fields: object;
  /** The client that waits for its outcome. */
  readonly owner: string;
  readonly order: number;
  /** There is none if no client has known its user yet. */
  readonly user?: string;
  /** `by` is the client that sends it. It `isShared` if another client may have sent it before. */
  readonly sent?: Sent & { by?: string; isShared?: boolean };
  readonly outcome?: Outcome;
}

export interface Queue {
  readonly entries: readonly Entry[];
  /** Who was signed in last. A page that starts offline may not know its user. */
  readonly user?: string;
}

/** What one client knows and wants, when its turn at the queue comes. */
export interface Turn {
  client: string;
  user: string | undefined;
  isGone(client: string): boolean;
  /** Its own writes that have no outcome yet. */
  own: readonly Omit<Entry, "order">[];
  /** What it has learned of writes. With `null`, the application has taken the outcome. */
  outcomes: ReadonlyMap<string, Outcome | null>;
  dismissed: ReadonlyMap<string, Failure>;
  /** Whether it has a listener for the refusals of clients that are gone. */
  takesRefusals: boolean;
  /** The stamp for a write that leaves now, unless it cannot send. */
  sending: Sent | undefined;
  /** The writes that its present connection has carried, and those that any of its connections may have. */
  flying: ReadonlySet<string>;
  carried: ReadonlySet<string>;
}

export function isOf(entry: Pick<Entry, "user">, user: string | undefined): boolean {
  return entry.user === undefined || user === undefined || entry.user === user;
}

function withOwn({ entries, user: lastUser }: Queue, { own }: Turn): Entry[] {
  const [all, places] = [entries.slice(), new Map(entries.map((entry, at) => [entry.id, at]))];
  for (const write of own) {
    const [at, user] = [places.get(write.id), write.user ?? lastUser];
    if (at === undefined) all.push({ ...write, user, order: (all.at(-1)?.order ?? 0) + 1 });
    else if (write.user !== undefined && all[at]?.user !== user) all[at] = { ...(all[at] as Entry), user };
  }
  return all;
}

/** The entry with its outcome, or nothing once nobody needs the entry. */
function settled(entry: Entry, turn: Turn): Entry[] {
  const [heard, dismissal] = [turn.outcomes.get(entry.id), turn.dismissed.get(entry.id)];
  const isOrphan = turn.isGone(entry.owner);
  const outcome = entry.outcome ?? heard ?? (dismissal && !entry.sent ? { error: dismissal } : undefined);
  if (heard === null || (outcome && isOrphan && ("done" in outcome || dismissal))) return [];
  if (outcome && isOrphan && turn.takesRefusals && turn.user !== undefined && isOf(entry, turn.user))
    return [{ ...entry, outcome, owner: turn.client }];
  return [outcome === entry.outcome ? entry : { ...entry, outcome }];
}

/** Notes which writes the client is about to send, or has turned out not to send. */
function stamped(entries: Entry[], { client, user, isGone, sending, flying, carried }: Turn): Entry[] {
  const isDue = (entry: Entry): boolean => !entry.outcome && isOf(entry, user);
  const lastOwn = entries.findLastIndex((entry) => isDue(entry) && entry.owner === client);
  let isBlocked = false;
  return entries.map((entry, at) => {
    const { id, sent } = entry;
    if (!sending)
      return sent?.by === client && !sent.isShared && !carried.has(id)
        ? { ...entry, sent: undefined }
        : entry;
    if (isBlocked || !isDue(entry)) return entry;
    if (!sent) return { ...entry, user, sent: { ...sending, by: client } };
    if (sent.by === client || flying.has(id)) return entry;
    // Another tab may be frozen. Its write is sent again only where that is safe, and holds up a write of this tab.
    isBlocked = sent.by !== undefined && !isGone(sent.by) && !(sent.memory > 0 && at <= lastOwn);
    return isBlocked ? entry : { ...entry, sent: { ...sent, by: client, isShared: true } };
  });
}

export function advance(queue: Queue, turn: Turn): Queue {
  const entries = withOwn(queue, turn).flatMap((entry) => settled(entry, turn));
  return { entries: stamped(entries, turn), user: turn.user ?? queue.user };
}
