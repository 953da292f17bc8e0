/** Values between JavaScript and the protocol's JSON. */

/** An integer beyond 2^53 is a `bigint`. A blob, and text that is not UTF-8, is a `Uint8Array`. */
export type Value = null | number | bigint | string | Uint8Array;
export type Row = Record<string, Value>;
export type Params = readonly (Value | boolean)[] | Readonly<Record<string, Value | boolean>>;
export type WireValue = null | boolean | number | string | { [tag: string]: string };

export class LiveliteError extends Error {
  override readonly name = "LiveliteError";

  /** `code` is one of the protocol's, or `closed`, or `outcome_unknown` for a write that may have happened. */
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function decode(value: WireValue): Value {
  if (value === null || typeof value !== "object") return typeof value === "boolean" ? Number(value) : value;
  if (value.$int !== undefined) return BigInt(value.$int);
  if (value.$real !== undefined) return Number(value.$real.replace("inf", "Infinity"));
  return Uint8Array.from(atob(value.$blob ?? value.$text ?? ""), (character) => character.charCodeAt(0));
}

function encode(value: Value | boolean): WireValue {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint") return { $int: String(value) };
  if (value instanceof Uint8Array)
    return { $blob: btoa(Array.from(value, (byte) => String.fromCharCode(byte)).join("")) };
  if (typeof value !== "number" || Number.isNaN(value)) {
    throw new LiveliteError(
      "params",
      "a parameter must be null, a number, a bigint, a string, a boolean or a Uint8Array",
    );
  }
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : { $real: String(value) };
}

export function encodeParams(params: Params = []): WireValue[] | Record<string, WireValue> {
  if (Array.isArray(params)) return Array.from(params, encode);
  const pairs = Object.entries(params).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(pairs.map(([name, value]) => [name, encode(value)]));
}

/** Returns what makes a row into an object by column name. */
export function rowMaker(columns: readonly string[]): (values: readonly WireValue[]) => Row {
  const repeated = columns.find((name, at) => columns.indexOf(name) !== at);
  if (repeated !== undefined)
    throw new LiveliteError("bad_request", `two columns are named ${repeated}: use AS`);
  return (values) => Object.fromEntries(columns.map((name, at) => [name, decode(values[at] ?? null)]));
}

/** Calls the application's code, whose exceptions must not reach ours or other listeners. */
export function safely<T>(listener: ((value: T) => void) | undefined, value: T): void {
  try {
    listener?.(value);
  } catch (error) {
    console.error("livelite: a listener threw", error);
  }
}
