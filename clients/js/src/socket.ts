/** Connections to a server, over a WebSocket. */

import { payloadOf } from "./granting.js";
import type { Dial, Socket, SocketEvents } from "./connection.js";
import type { Message } from "./messages.js";
import { fetchThrice } from "./retry.js";
import { LiveliteError } from "./values.js";

const CONNECT_MS = 10_000;

export type Token = string | (() => string | undefined | Promise<string | undefined>);

export function endpoint(address: string): URL {
  const url = new URL(address.replace(/^ws(s?):/, "http$1:"), globalThis.location?.href);
  url.pathname = url.pathname.replace(/(\/v1\/ws)?\/*$/, "/v1/ws");
  url.hash = "";
  return url;
}

/** Each call tries each address once, starting after the one last used. */
export function dialServers(addresses: readonly string[], token: Token | undefined): Dial {
  const urls = addresses.map(endpoint);
  let next = 0;
  return async (events) => {
    for (let left = urls.length; ; left--) {
      const fresh = typeof token === "function" ? await fetchToken(token) : token;
      const user = payloadOf(fresh)?.sub;
      if (user !== undefined) events.user?.(String(user));
      try {
        return await open(urls[next++ % urls.length] as URL, fresh, events);
      } catch (error) {
        if (left === 1) throw error;
      }
    }
  };
}

function fetchToken(token: Exclude<Token, string>): Promise<string | undefined> {
  return fetchThrice(token).catch((error) => {
    throw error instanceof LiveliteError
      ? error
      : new LiveliteError("closed", `cannot fetch the token: ${String(error)}`);
  });
}

/** A browser can set no header on a WebSocket, and proxies log addresses. A subprotocol takes only some characters. */
function subprotocols(token: string | undefined): string[] {
  if (!token) return [];
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(token)));
  return [
    "livelite",
    `livelite.token.${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`,
  ];
}

/** Node before 20.12 cannot. */
function canInflate(): boolean {
  try {
    return Boolean(new DecompressionStream("deflate-raw"));
  } catch {
    return false;
  }
}

/** A large message comes compressed. The messages behind it wait until it has been read. */
function inOrder(events: SocketEvents): (data: string | ArrayBuffer) => void {
  let [last, waiting] = [Promise.resolve(), 0];
  const textOf = (data: string | ArrayBuffer): string | Promise<string> =>
    typeof data === "string"
      ? data
      : new Response(new Blob([data]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).text();
  return (data) => {
    if (typeof data === "string" && waiting === 0) return events.message(data);
    waiting++;
    last = last
      .then(() => textOf(data))
      .then(events.message, () => events.close())
      .finally(() => waiting--);
  };
}

async function open(url: URL, token: string | undefined, events: SocketEvents): Promise<Socket> {
  // Node 20 has no WebSocket. In a bundle for browsers, `ws` is an empty stand-in.
  const Constructor = globalThis.WebSocket ?? ((await import("ws")).WebSocket as unknown as typeof WebSocket);
  const unlimited = globalThis.WebSocket ? [] : [{ maxPayload: 0 }];
  const address = new URL(url.href.replace(/^http/, "ws"));
  if (canInflate()) address.searchParams.set("compress", "deflate");
  const socket = new Constructor(address.href, subprotocols(token), ...(unlimited as []));
  socket.binaryType = "arraybuffer";
  let timer: ReturnType<typeof setTimeout> | undefined;
  const isOpen = await new Promise<boolean>((settle) => {
    timer = setTimeout(() => settle(false), CONNECT_MS);
    socket.onopen = () => settle(true);
    socket.onclose = socket.onerror = () => settle(false);
  });
  clearTimeout(timer);
  if (!isOpen) {
    socket.close();
    throw await refusal(url, token);
  }
  const receive = inOrder(events);
  socket.onmessage = (event: MessageEvent<string | ArrayBuffer>) => receive(event.data);
  socket.onclose = socket.onerror = () => events.close();
  return socket;
}

/** A WebSocket does not say why it was refused, but a plain request to the same address does. */
async function refusal(url: URL, token: string | undefined): Promise<LiveliteError> {
  const headers: HeadersInit = token ? { Authorization: `Bearer ${token}` } : {};
  const asked = fetch(url, { headers, signal: AbortSignal.timeout(2000) });
  const answer: Partial<Message> = await asked.then((response) => response.json()).catch(() => ({}));
  if (answer.code && answer.code !== "bad_request")
    return new LiveliteError(answer.code, answer.message ?? answer.code);
  const why = globalThis.navigator?.onLine === false ? ": the browser is offline" : "";
  return new LiveliteError("closed", `cannot connect to ${url.origin}${why}`);
}
