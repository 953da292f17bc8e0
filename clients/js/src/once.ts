/** Sending a write again, where the server makes sure that it happens once. */

import type { Greeting } from "./messages.js";
import { LiveliteError } from "./values.js";

/** A repeat takes some time to arrive, so only this part of the server's memory is counted on. */
const MEMORY_SHARE = 0.9;

/** When a write was first sent, and for how many milliseconds that server remembers the write. */
export interface Sent {
  at: number;
  memory: number;
}

export function unknown(why: string): LiveliteError {
  return new LiveliteError("outcome_unknown", `${why}: it may have happened`);
}

export function sentNow({ remember_ms = 0 }: Greeting): Sent {
  return { at: Date.now(), memory: remember_ms * MEMORY_SHARE };
}

/** The fields that identify a write to this server, or why the write must not be sent again. */
export function identityOf(
  id: string,
  sent: Sent,
  isRepeat: boolean,
  greeting: Greeting,
): { write_id?: string; age_ms?: number } | LiveliteError {
  const now = sentNow(greeting);
  const [memory, age] = [Math.min(sent.memory, now.memory), Math.max(now.at - sent.at, 0)];
  if (!isRepeat) return memory > 0 ? { write_id: id } : {};
  if (age < memory) return { write_id: id, age_ms: age };
  return unknown("the write had no answer, and the server does not remember so far back");
}
