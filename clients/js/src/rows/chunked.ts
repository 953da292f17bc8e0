/** A list that is never changed. A new version shares all of its chunks but those that were edited. */

const CHUNK = 256;

export class Chunked<T> {
  private array: readonly T[] | undefined;

  constructor(
    readonly chunks: readonly (readonly T[])[],
    readonly length: number,
  ) {}

  static of<T>(items: readonly T[]): Chunked<T> {
    const chunks = [items.slice(0, CHUNK)];
    for (let at = CHUNK; at < items.length; at += CHUNK) chunks.push(items.slice(at, at + CHUNK));
    return new Chunked(chunks, items.length);
  }

  /** The same array each time. */
  toArray(): readonly T[] {
    return (this.array ??= ([] as T[]).concat(...this.chunks));
  }
}

/** Makes the next version of a list. An edit near the last one needs no search, so a delta takes one pass. */
export class Editor<T> {
  length: number;
  private readonly chunks: T[][];
  /** The chunks that no earlier version has. */
  private readonly own = new Set<T[]>();
  /** The chunk of the last edit, and the position of its first item. */
  private place = 0;
  private start = 0;

  constructor(list: Chunked<T>) {
    this.chunks = list.chunks.slice() as T[][];
    this.length = list.length;
  }

  get(at: number): T | undefined {
    return at >= 0 ? this.seek(at)[at - this.start] : undefined;
  }

  set(at: number, item: T): void {
    this.open(at)[at - this.start] = item;
  }

  insert(at: number, item: T): void {
    const chunk = this.open(at);
    chunk.splice(at - this.start, 0, item);
    this.length++;
    if (chunk.length >= 2 * CHUNK) this.chunks.splice(this.place + 1, 0, chunk.splice(CHUNK));
  }

  remove(at: number): T {
    this.length--;
    return this.open(at).splice(at - this.start, 1)[0] as T;
  }

  finish(): Chunked<T> {
    const list = new Chunked(this.chunks, this.length);
    const isSparse = this.chunks.length > 4 + (4 * this.length) / CHUNK;
    return isSparse ? Chunked.of(list.toArray()) : list;
  }

  private seek(at: number): T[] {
    const { chunks } = this;
    while (at < this.start) this.start -= (chunks[--this.place] as T[]).length;
    while (this.place < chunks.length - 1 && at >= this.start + (chunks[this.place] as T[]).length)
      this.start += (chunks[this.place++] as T[]).length;
    return chunks[this.place] as T[];
  }

  private open(at: number): T[] {
    const chunk = this.seek(at);
    if (this.own.has(chunk)) return chunk;
    const copy = (this.chunks[this.place] = chunk.slice());
    this.own.add(copy);
    return copy;
  }
}
