/** Live queries on a file, from Node. The engine runs as a child process, since a second SQLite in this one would drop its locks. */

import { spawn } from "node:child_process";
import type { Socket as Pipe } from "node:net";
import { resolve } from "node:path";
import type { Readable } from "node:stream";

import { Client } from "./client.js";
import type { Dial, Socket, SocketEvents } from "./connection.js";
import { type SyncOptions, deviceOf } from "./device.js";
import { binary } from "./node/binary.js";
import { LiveliteError } from "./values.js";

export { binary };

export interface OpenOptions {
  /** More flags for `livelite serve`, such as `["--statement-timeout", "1m"]`. */
  args?: readonly string[];
  /** The paths of SQLite extensions to load, such as `sqliteVec.getLoadablePath()`. */
  extensions?: readonly string[];
  /** Makes the file a device's, which syncs with this server. It is created if it is missing. */
  sync?: SyncOptions;
}

/**
 * Starts the engine on a file that exists, or on `":memory:"`. The engine ends with this process.
 * On a file, it is started again if it dies.
 */
export async function open(
  path: string,
  { args = [], extensions = [], sync }: OpenOptions = {},
): Promise<Client> {
  const isInMemory = path === ":memory:";
  const [command, file] = [binary(), isInMemory ? path : resolve(path)];
  const loading = extensions.map((extension) => `--extension=${resolve(extension)}`);
  const final = isInMemory
    ? new LiveliteError("internal", "the engine has died, and its database in memory with it")
    : undefined;
  const flags = [
    "serve",
    file,
    "--stdio",
    "--no-drain",
    ...loading,
    ...(sync ? [`--sync=${sync.url}`] : []),
    ...args,
  ];
  let starts = 0;
  const dial: Dial = async (events) => {
    if (!final || ++starts === 1)
      return start(command, flags, { ...events, close: () => events.close(final) });
    // Another engine would have an empty database.
    client.end(final);
    throw final;
  };
  const client = new Client(dial, { device: deviceOf(sync) });
  await client.opened();
  return client;
}

/** Half a line, as a killed child can leave, is dropped. */
function readLines(stream: Readable, onLine: (line: string) => void): void {
  let begun = "";
  stream.setEncoding("utf8").on("data", (text: string) => {
    const lines = text.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop() as string;
    lines.forEach((line) => onLine(line));
  });
}

/** The child exits when its input closes, as it does when this process ends in any way. */
function start(command: string, args: string[], events: SocketEvents): Promise<Socket> {
  // A session of its own keeps Ctrl-C for the application, which may write while it shuts down.
  const child = spawn(command, args, { windowsHide: true, detached: true });
  const handles = [child, ...(child.stdio as unknown as Pipe[])];
  let isHeld = true;
  const hold = (isNeeded: boolean): void => {
    if (isHeld !== isNeeded) handles.forEach((handle) => (isNeeded ? handle.ref() : handle.unref()));
    isHeld = isNeeded;
  };
  const send = (text: string): void => void child.stdin.write(`${text}\n`);
  const close = (): void => {
    child.stdin.end();
    hold(false);
  };
  let [hasAnswered, said] = [false, ""];
  child.stdin.on("error", () => {}); // Its exit is reported too.
  child.stderr
    .setEncoding("utf8")
    .on("data", (text: string) => (hasAnswered ? process.stderr.write(text) : (said += text)));
  send('{"type":"hello","id":"0"}');
  return new Promise((opened, failed) => {
    child.on("error", (error) => {
      const cure = "install livelite with its optional dependencies, or set LIVELITE_BINARY";
      failed(new LiveliteError("not_found", `cannot run ${command} (${error.message}): ${cure}`));
    });
    child.on("close", () => {
      if (hasAnswered) events.close();
      else
        failed(
          new LiveliteError(
            /no such file/.test(said) ? "not_found" : "closed",
            said.trim() || `${command} has exited`,
          ),
        );
    });
    readLines(child.stdout, (line) => {
      if (hasAnswered) return events.message(line);
      hasAnswered = true;
      process.stderr.write(said);
      opened({ isLocal: true, send, close, hold });
    });
  });
}
