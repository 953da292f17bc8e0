/** The copy of the visitor's own file, which is a database apart from the shop. */

import { deleteDatabase, open } from "../../src/browser.js";

export const FILE_DATABASE = "playground file";
export const FILE_KEY = "livelite playground file";

export interface OwnFile {
  name: string;
  mayLackCommits: boolean;
}

export function ownFile(): OwnFile | undefined {
  return JSON.parse(localStorage.getItem(FILE_KEY) ?? "null") ?? undefined;
}

function read(file: File, onProgress: (share: number) => void): Promise<ArrayBuffer> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onprogress = ({ loaded, total }) => onProgress(loaded / (total || 1));
    reader.onload = () => resolve(reader.result as ArrayBuffer);
    reader.onerror = () => reject(reader.error);
    reader.readAsArrayBuffer(file);
  });
}

/** Replaces the copy, or on an error changes nothing. `onProgress` gets no share for a step of unknown length. */
export async function storeFile(
  file: File,
  wal: File | undefined,
  onProgress: (step: string, share?: number) => void,
): Promise<void> {
  onProgress("Reading", 0);
  const bytes = await read(file, (share) => onProgress("Reading", share));
  onProgress("Checking and storing");
  const live = await open(FILE_DATABASE);
  const { mayLackCommits } = await live.import(bytes, { wal }).finally(() => live.close());
  localStorage.setItem(FILE_KEY, JSON.stringify({ name: file.name, mayLackCommits } satisfies OwnFile));
}

export async function removeFile(): Promise<void> {
  await deleteDatabase(FILE_DATABASE);
  localStorage.removeItem(FILE_KEY);
}
