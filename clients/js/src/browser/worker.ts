/** The worker that has the engine and the file. Any uncaught error, such as a panic, has its tab start another. */

import load, { Engine } from "livelite-engine";

import { holdLock, whenGone } from "../locks.js";
import { randomId } from "../values.js";
import { Serving } from "./serving.js";
import {
  type Announcement,
  type Failure,
  type FromWorker,
  type ToWorker,
  ROOT,
  channelOf,
  folderOf,
} from "./signals.js";

/** A worker that has ended can keep its files for a few seconds. */
const RELEASE_MS = 8000;
/** For so long after the files were seen, they count as being there. */
const CHECK_MS = 100;

const id = randomId();
const tell = (message: FromWorker): void => postMessage(message);
let serving: Serving | undefined;

async function openFile(name: string, isDevice: boolean): Promise<Engine> {
  if (!navigator.storage?.getDirectory || !("FileSystemSyncAccessHandle" in globalThis))
    throw {
      code: "not_found",
      message: "this browser has no origin private file system (OPFS) to keep the database in",
    };
  for (const end = Date.now() + RELEASE_MS; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await Engine.open(`${ROOT}/${folderOf(name)}`, isDevice);
    } catch (thrown) {
      const { code = "internal", message } = thrown as Partial<Failure>;
      if (!/NoModificationAllowed|InvalidState/.test(message ?? ""))
        throw { code, message: `cannot open ${name} on OPFS: ${message}` };
      if (Date.now() > end)
        throw { code: "busy", message: `another tab keeps ${name} open and does not answer: close that tab` };
    }
  }
}

/** When a site's data is cleared, the open files go on taking writes, which nobody can read again. */
function fileCheck(name: string): () => Promise<void> | undefined {
  let [seenAt, checking]: [number, Promise<void> | undefined] = [0, undefined];
  const check = async (): Promise<void> => {
    try {
      const root = await (await navigator.storage.getDirectory()).getDirectoryHandle(ROOT);
      await root.getDirectoryHandle(folderOf(name));
      [seenAt, checking] = [performance.now(), undefined];
    } catch (error) {
      const failure = {
        code: "not_found",
        message: `${name} is gone, as when the site's data is cleared: ${String(error)}`,
      };
      new BroadcastChannel(channelOf(name)).postMessage({ kind: "gone", failure } satisfies Announcement);
      await new Promise(() => {});
    }
  };
  return () => checking ?? (performance.now() - seenAt < CHECK_MS ? undefined : (checking = check()));
}

function admitOtherTabs(name: string, serving: Serving): void {
  const [channel, sessions] = [new BroadcastChannel(channelOf(name)), new Set<string>()];
  const announce = (announcement: Announcement): void => channel.postMessage(announcement);
  channel.onmessage = ({ data }: MessageEvent<Announcement>) => {
    if (data.kind === "ping") announce({ kind: "pong" });
    if (data.kind !== "join" || sessions.has(data.session)) return;
    sessions.add(data.session);
    const leave = serving.admit(new BroadcastChannel(data.session));
    whenGone(data.session, () => (sessions.delete(data.session), leave()));
  };
  announce({ kind: "ready", engine: id });
}

async function open(name: string | undefined, wasm: string, server: string | undefined): Promise<void> {
  await load({ module_or_path: wasm }).catch((error) => {
    throw { code: "closed", message: `cannot load the engine from ${wasm}: ${String(error)}` };
  });
  const isDevice = server !== undefined;
  if (name === undefined)
    return void (serving = new Serving(await Engine.open(undefined, isDevice), id, server));
  serving = new Serving(await openFile(name, isDevice), id, server, fileCheck(name));
  await holdLock(id);
  admitOtherTabs(name, serving);
}

onmessage = ({ data }: MessageEvent<ToWorker>) => {
  if (data.kind === "join") {
    serving?.admit(data.port);
  } else if (data.kind === "close") {
    serving?.close();
    tell({ kind: "closed" });
  } else {
    const failed = ({ code = "internal", message = "" }: Partial<Failure>): void =>
      tell({ kind: "failed", failure: { code, message } });
    open(data.name, data.wasm, data.server).then(() => tell({ kind: "ready" }), failed);
  }
};
