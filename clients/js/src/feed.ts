/** The change feed. */

import type { Link } from "./link.js";
import { LiveliteError, type Row, type WireValue, decode, safely } from "./values.js";

export interface Change {
  seq: number;
  time: string;
  table: string;
  op: "insert" | "update" | "delete" | "schema";
  before: Row | null;
  after: Row | null;
}

export interface ChangesSpec {
  tables?: readonly string[];
  /** Resume after this sequence number. Only tracked tables have a past. */
  after?: number;
}

function row(fields: unknown): Row | null {
  const pairs = fields ? Object.entries(fields as Record<string, WireValue>) : undefined;
  return pairs ? Object.fromEntries(pairs.map(([name, value]) => [name, decode(value)])) : null;
}

export function listen(
  link: Link,
  spec: ChangesSpec,
  onChange: (change: Change) => void,
  onError: (error: LiveliteError) => void,
): () => void {
  // Once the server has confirmed the feed, this is set only if it can be resumed.
  let [after, hasBegun] = [spec.after, false];
  const { leave } = link.register({
    request: () => ({ type: "changes", tables: spec.tables, after }),
    receive(message) {
      const { seq, time, table, op } = message as unknown as Change;
      if (message.type === "listening") [after, hasBegun] = [after ?? seq ?? undefined, true];
      if (message.type !== "change") return;
      const change = { seq, time, table, op, before: row(message.before), after: row(message.after) };
      if (after !== undefined) after = seq;
      safely(onChange, change);
    },
    interrupted() {
      if (!hasBegun || after !== undefined || link.isClosing) return;
      leave();
      safely(
        onError,
        new LiveliteError(
          "history_lost",
          "the connection broke, and not all of the feed's tables are tracked",
        ),
      );
    },
    fail: (error) => (link.isClosing && hasBegun ? undefined : safely(onError, error)),
  });
  return () => leave(true);
}
