/** Signing in to the server, and plain requests to it. */

import { find, showState } from "./dom.js";

export const RETRY_MS = 1000;

export const base = new URL(".", import.meta.url).href;
export let token = takeTokenFromAddress() ?? sessionStorage.getItem("livelite-token") ?? "";

/** The command prints the console's address with `#token=…`. A browser sends no fragment, and this keeps it out of the history. */
function takeTokenFromAddress(): string | undefined {
  const [, given] = /^#token=(\w+)$/.exec(location.hash) ?? [];
  if (given) history.replaceState(null, "", location.pathname + location.search);
  return given;
}

addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());

export function get(path: string): Promise<Response> {
  const headers: HeadersInit = token ? { Authorization: `Bearer ${token}` } : {};
  return fetch(base + path, { headers, signal: AbortSignal.timeout(10_000) });
}

async function askForToken(problem: string): Promise<void> {
  const dialog = find<HTMLDialogElement>("#sign-in");
  const input = find<HTMLInputElement>("input", dialog);
  showState("needs a token");
  [find(".problem", dialog).textContent, input.value] = [problem, ""];
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  // A header can hold nothing else.
  token = input.value.replace(/[^ -~]/g, "").trim();
}

/** Resolves once the server answers a request for `path` that takes full access. */
export async function signIn(path: string): Promise<void> {
  for (;;) {
    const response = await get(path).catch(() => undefined);
    const status = response?.status;
    if (status === 200) return sessionStorage.setItem("livelite-token", token);
    if (status === 401) await askForToken(token && "The server does not accept that token.");
    else if (status === 403) await askForToken("That token does not give full access.");
    else {
      const refusal: { message?: string } | undefined = await response?.json().catch(() => undefined);
      showState(refusal?.message ?? "cannot reach the server");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

interface Settings {
  queries: [title: string, sql: string][];
  /** It is missing on a server of one file, and `null` until a tenant has been chosen. */
  tenant?: string | null;
}

let settings: Settings | undefined;

export async function readSettings(): Promise<Settings> {
  for (;;) {
    settings ??= await get("console.json")
      .then((response) => (response.ok ? response.json() : undefined))
      .catch(() => undefined);
    if (settings) return settings;
    // An application's own hook may guard even this.
    await signIn("console.json");
  }
}
