/** What the server sends. */

import type { Splice } from "./rows/splices.js";
import type { LiveliteError, WireValue } from "./values.js";

export type Operation =
  | { op: "insert"; at: number; row: WireValue[] }
  | { op: "delete"; at: number; key?: WireValue[] }
  | {
      op: "update";
      at: number;
      key?: WireValue[];
      row?: WireValue[];
      set?: [number, WireValue][];
      splice?: [number, Splice[]][];
    }
  | { op: "move"; from: number; to: number; key?: WireValue[] };

/** Any message from the server. Which fields it has depends on its type. */
export interface Message {
  type: string;
  id: string | null;
  version: number;
  hash: string;
  more?: boolean;
  final?: boolean;
  rebinds?: number;
  refused?: boolean;
  code: string;
  message: string;
  constraint?: LiveliteError["constraint"];
  index?: number;
  columns?: string[];
  key?: number[] | null;
  rows?: WireValue[][];
  ops?: Operation[];
  [field: string]: unknown;
}

/** The answer to `hello`. A server that remembers writes says for how long. */
export interface Greeting {
  user?: string | null;
  remember_ms?: number;
  request_bytes?: number;
}
