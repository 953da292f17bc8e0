/** Edits of a long text. The server counts in bytes of UTF-8, and JavaScript in its own characters. */

/** At a byte of a text's UTF-8, so many bytes give way to another text. */
export type Splice = [at: number, removed: number, text: string];

/** The characters from `start` up to `end` of the old text have given way to `length` others. */
export interface TextEdit {
  start: number;
  end: number;
  length: number;
}

const encoder = new TextEncoder();
const scratch = new Uint8Array(1 << 16);

/** The position that is so many bytes after `from`. */
function skip(text: string, from: number, bytes: number): number {
  while (bytes > 0) {
    const room = Math.min(bytes, scratch.length);
    const { read, written } = encoder.encodeInto(text.slice(from, from + room), scratch.subarray(0, room));
    if (read === 0) throw new Error("a splice does not fit its text");
    from += read;
    bytes -= written;
  }
  return from;
}

/** The server sends the splices from the start of the text to its end. */
export function spliced(text: string, splices: readonly Splice[]): [string, TextEdit[]] {
  const edits: TextEdit[] = [];
  let [result, read, bytesWritten] = ["", 0, 0];
  for (const [at, removed, added] of splices) {
    const start = skip(text, read, at - bytesWritten);
    result += text.slice(read, start) + added;
    read = skip(text, start, removed);
    bytesWritten = at + encoder.encode(added).length;
    edits.push({ start, end: read, length: added.length });
  }
  return [result + text.slice(read), edits];
}
