/** Keeps the parts of a decoded row that have not changed the same objects, so that their components need not render. */

function isPlain(value: unknown): value is Record<string, unknown> {
  return (
    typeof value === "object" &&
    value !== null &&
    [Object.prototype, null].includes(Object.getPrototypeOf(value))
  );
}

let unknowns = 0;

/** The same text for equal values. An instance of a class equals nothing, since its state may be hidden. */
function print(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(print).join()}]`;
  if (isPlain(value)) return `{${Object.entries(value).map(print).join()}}`;
  if (value instanceof Date) return `date ${value.getTime()}`;
  if (value instanceof Uint8Array) return `bytes ${value.join(" ")}`;
  if (typeof value === "string") return JSON.stringify(value);
  const isOpaque = value !== null && ["object", "function", "symbol"].includes(typeof value);
  return isOpaque ? `unknown ${++unknowns}` : `${typeof value} ${String(value)}`;
}

function isEqual(one: unknown, other: unknown): boolean {
  if (typeof one !== "object" || typeof other !== "object" || one === other) return one === other;
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, at) => isEqual(item, other[at]));
  if (one instanceof Uint8Array && other instanceof Uint8Array)
    return one.length === other.length && one.every((byte, at) => byte === other[at]);
  if (!isPlain(one) || !isPlain(other))
    return one instanceof Date && other instanceof Date && +one === +other;
  const names = Object.keys(one);
  return (
    names.length === Object.keys(other).length &&
    names.every((name) => name in other && isEqual(one[name], other[name]))
  );
}

/** A value that equals `next`, and is made of `before`'s objects wherever they are equal. */
export function share<T>(before: unknown, next: T): T {
  if (Array.isArray(before) && Array.isArray(next)) {
    const items = shareItems(before, next);
    return (
      items.length === before.length && items.every((item, at) => item === before[at]) ? before : items
    ) as T;
  }
  if (!isPlain(before) || !isPlain(next)) return isEqual(before, next) ? (before as T) : next;
  const entries = Object.entries(next).map(([name, value]) => [name, share(before[name], value)] as const);
  const isSame =
    entries.length === Object.keys(before).length &&
    entries.every(([name, value]) => name in before && value === before[name]);
  return (isSame ? before : Object.fromEntries(entries)) as T;
}

/** Most changes leave both ends of a list as they were. */
export function shareItems<T>(before: readonly T[], next: readonly T[]): T[] {
  const most = Math.min(before.length, next.length);
  let [head, tail] = [0, 0];
  while (head < most && isEqual(before[head], next[head])) head++;
  while (head + tail < most && isEqual(before.at(-1 - tail), next.at(-1 - tail))) tail++;
  const middle = shareMoved(before.slice(head, before.length - tail), next.slice(head, next.length - tail));
  return before.slice(0, head).concat(middle, before.slice(before.length - tail));
}

/** An item that has moved is found by its content. A changed one is taken for the one with its `id`, or else for the next that is gone. */
function shareMoved<T>(before: readonly T[], next: T[]): T[] {
  if (before.length === 0 || next.length === 0) return next;
  const spare = new Map<string, number[]>();
  for (let at = before.length - 1; at >= 0; at--) {
    const text = print(before[at]);
    if (!spare.get(text)?.push(at)) spare.set(text, [at]);
  }
  const partners = next.map((item) => spare.get(print(item))?.pop());
  const gone = [...spare.values()]
    .flat()
    .sort((a, b) => b - a)
    .map((at) => before[at]);
  const idOf = (item: unknown): unknown => (isPlain(item) ? item.id : undefined);
  const byId = new Map(gone.map((item) => [idOf(item), item]));
  return next.map((item, at) => {
    const partner = partners[at];
    if (partner !== undefined) return before[partner] as T;
    return share(idOf(item) === undefined ? gone.pop() : byId.get(idOf(item)), item);
  });
}
