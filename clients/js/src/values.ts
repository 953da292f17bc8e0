/** Values between JavaScript and the protocol's JSON. */

/** An integer beyond 2^53 is a `bigint`. A blob, and text that is not UTF-8, is a `Uint8Array`. */
export type Value = null | number | bigint | string | Uint8Array;
export type Row = Record<string, Value>;
/** A list binds as JSON text, for `json_each(?)`. */
export type Param = Value | boolean | readonly (null | number | bigint | string | boolean)[];
export type Params = readonly Param[] | Readonly<Record<string, Param>>;
export type WireValue = null | boolean | number | string | { [tag: string]: string };

export class LiveliteError extends Error {
  override readonly name = "LiveliteError";
  /** The kind of constraint that a write has broken. */
  declare readonly constraint?: "unique" | "foreign_key" | "not_null" | "check";
  /** Which of several writes has failed, counting from 0. */
  declare readonly index?: number;

  /** `code` is one of the protocol's, or `not_stored` for a write that was made offline and could not be stored. */
  constructor(
    readonly code: string,
    message: string,
    { constraint, index }: Pick<LiveliteError, "constraint" | "index"> = {},
  ) {
    super(message);
    if (constraint) this.constraint = constraint;
    if (index !== undefined) this.index = index;
  }
}

/** A parameter that is in the protocol's form already. */
export class Encoded {
  constructor(readonly wire: WireValue) {}
}

/** Node has `Buffer`, and browsers have had these methods since 2025. */
const Bytes = Uint8Array as typeof Uint8Array & { fromBase64?(text: string): Uint8Array };

function fromBase64(text: string): Uint8Array {
  if (Bytes.fromBase64) return Bytes.fromBase64(text);
  if (!globalThis.Buffer) return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const bytes = new Uint8Array(Buffer.byteLength(text, "base64"));
  Buffer.from(bytes.buffer).write(text, "base64");
  return bytes;
}

function toBase64(bytes: Uint8Array & { toBase64?(): string }): string {
  if (bytes.toBase64) return bytes.toBase64();
  if (!globalThis.Buffer) return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64");
}

export function decode(value: WireValue): Value {
  if (value === null || typeof value !== "object") return typeof value === "boolean" ? Number(value) : value;
  if (value.$int !== undefined) return BigInt(value.$int);
  if (value.$real !== undefined) return Number(value.$real.replace("inf", "Infinity"));
  return fromBase64(value.$blob ?? value.$text ?? "");
}

/** As better-sqlite3 and its like return it, which is what an ORM expects. */
export function asDriverWould(value: Value): unknown {
  if (typeof value === "bigint") return Number(value);
  return value instanceof Uint8Array && globalThis.Buffer
    ? Buffer.from(value.buffer, value.byteOffset, value.length)
    : value;
}

/** A parameter is known by its name, or by its position from 0. */
type Place = string | number;

function nameOf(place: Place): string {
  return typeof place === "number" ? `?${place + 1}` : place;
}

function encode(value: unknown, place: Place): WireValue {
  if (typeof value === "number" && !Number.isNaN(value))
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : { $real: String(value) };
  // Half of a character that was cut is no text to the server.
  if (typeof value === "string") return value.replace(/\p{Surrogate}/gu, "\uFFFD");
  if (value === null || typeof value === "boolean") return value;
  if (value instanceof Encoded) return value.wire;
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return { $int: String(value) };
  if (value instanceof Uint8Array) return { $blob: toBase64(value) };
  if (Array.isArray(value))
    return `[${Array.from(value, (item, at) => listItem(item, `${nameOf(place)}[${at}]`)).join()}]`;
  throw unbindable(value, nameOf(place));
}

function listItem(item: unknown, name: string): string {
  const wire = Array.isArray(item) ? undefined : encode(item, name);
  if (typeof item === "bigint" || Number.isFinite(item)) return String(item);
  if (wire === undefined || (wire !== null && typeof wire === "object")) throw unbindable(item, name);
  return JSON.stringify(wire);
}

function unbindable(value: unknown, name: string): LiveliteError {
  const kind = typeof value === "object" ? (value?.constructor?.name ?? "object") : typeof value;
  const cure =
    value instanceof Date
      ? "SQLite has no type for times. Give what the column holds: date.getTime(), Math.floor(date / 1000), date.toISOString(), " +
        "or for SQLite's own datetime(), date.toISOString() inside datetime(?)"
      : "it must be null, a number, a 64-bit bigint, a string, a boolean, a Uint8Array, or a list of plain values";
  return new LiveliteError("params", `the parameter ${name} (${kind}) cannot be bound: ${cure}`);
}

export function encodeParams(
  params: Params = [],
  bindsReals = false,
): WireValue[] | Record<string, WireValue> {
  const one = (value: unknown, place: Place): WireValue =>
    bindsReals && Number.isInteger(value) ? { $real: String(value) } : encode(value, place);
  // Spreading turns a hole into `undefined`, which is refused.
  if (Array.isArray(params)) return [...params].map(one);
  const pairs = Object.entries(params).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(pairs.map(([name, value]) => [name, one(value, name)]));
}

/** Returns what makes a row into an object by column name. */
export function rowMaker(columns: readonly string[]): (values: readonly WireValue[]) => Row {
  const repeated = columns.find((name, at) => columns.indexOf(name) !== at);
  if (repeated !== undefined)
    throw new LiveliteError("bad_request", `two columns are named ${repeated}: use AS`);
  // All copies have one shape. Since the fields are there already, a column may be named `__proto__`.
  const blank: Row = Object.fromEntries(columns.map((name) => [name, null]));
  return (values) => {
    const row = { ...blank };
    for (let at = 0; at < columns.length; at++) row[columns[at] as string] = decode(values[at] as WireValue);
    return row;
  };
}

/** 128 bits. `randomUUID` is missing from pages that are served over plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** Calls the application's code, whose exceptions must not reach ours or other listeners. */
export function safely<T>(listener: ((value: T) => void) | undefined, value: T): void {
  try {
    listener?.(value);
  } catch (error) {
    console.error("livelite: a listener threw", error);
  }
}
