/** Where the worker's script and the engine are. Bundlers find both by these very expressions, and copy them. */

import type { SyncOptions } from "../device.js";
import { endpoint } from "../socket.js";
import type { Files } from "./owner.js";

export interface OpenOptions {
  /** Makes the database a device's file, which syncs with this server. All tabs have to give the same. */
  sync?: SyncOptions;
  /** Where you serve `livelite-worker.js` from the package's `dist/browser`, if your bundler does not copy it. */
  workerUrl?: string | URL;
  /** The same for `livelite.wasm`. */
  wasmUrl?: string | URL;
  /** Whether to ask the browser to keep the site's files when the disk runs low, which is the default. Firefox asks the user. */
  persist?: boolean;
}

/** In development, Vite 6 and 7 move this code into their cache, away from its files. Vite's server still finds those by name. */
async function underVite(): Promise<OpenOptions> {
  const server = /^(.*\/)node_modules\/\.vite\/deps\//.exec(import.meta.url)?.[1];
  if (!server) return {};
  const address = `${server.replace(/@fs\/.*/, "")}@id/livelite/browser/livelite.wasm?import&url`;
  const wasmUrl = new URL(
    (await import(/* @vite-ignore */ /* webpackIgnore: true */ address)).default,
    server,
  );
  return { wasmUrl, workerUrl: new URL("livelite-worker.js", wasmUrl) };
}

export async function filesOf(options: OpenOptions): Promise<Files> {
  const { workerUrl, wasmUrl } = options.workerUrl || options.wasmUrl ? options : await underVite();
  return {
    startWorker: () =>
      workerUrl
        ? new Worker(workerUrl, { type: "module" })
        : new Worker(new URL("./livelite-worker.js", import.meta.url), { type: "module" }),
    wasm: new URL(wasmUrl ?? new URL("./livelite.wasm", import.meta.url), globalThis.location?.href).href,
    server: options.sync && endpoint(options.sync.url).href,
  };
}
