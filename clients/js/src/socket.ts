/** A WebSocket: the platform's own, or a small one for Node 20, which has none. */

export interface Socket {
  send(text: string): void;
  close(): void;
}

export interface SocketEvents {
  open(): void;
  message(text: string): void;
  close(): void;
}

export async function openSocket(url: URL, events: SocketEvents): Promise<Socket> {
  if (typeof WebSocket === "undefined") return openInNode(url, events);
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  socket.onopen = events.open;
  socket.onmessage = (event: MessageEvent<string>) => events.message(event.data);
  socket.onclose = socket.onerror = events.close;
  return socket;
}

const [TEXT, CLOSE, PING, PONG] = [1, 8, 9, 10];

async function openInNode(url: URL, events: SocketEvents): Promise<Socket> {
  // The name is computed, so that bundlers for browsers leave it alone.
  const name = `node:${url.protocol.slice(0, -1)}`;
  const http: typeof import("node:http") = await import(/* @vite-ignore */ /* webpackIgnore: true */ name);
  const random = (length: number): Buffer => Buffer.from(crypto.getRandomValues(new Uint8Array(length)));
  const key = random(16).toString("base64");
  const headers = {
    Connection: "Upgrade",
    Upgrade: "websocket",
    "Sec-WebSocket-Version": 13,
    "Sec-WebSocket-Key": key,
  };
  let stream: import("node:net").Socket | undefined;

  const write = (opcode: number, payload: Buffer): void => {
    const size = Buffer.alloc(payload.length < 126 ? 0 : payload.length < 65536 ? 2 : 8);
    if (size.length > 0)
      size.writeUIntBE(payload.length, Math.max(size.length - 6, 0), Math.min(size.length, 6));
    const [mask, short] = [random(4), size.length === 0 ? payload.length : size.length === 2 ? 126 : 127];
    const masked = payload.map((byte, at) => byte ^ mask.readUInt8(at % 4));
    stream?.write(Buffer.concat([Buffer.of(0x80 | opcode, 0x80 | short), size, mask, masked]));
  };

  const request = http.request(url, { headers, agent: false });
  request.on("error", events.close).on("response", events.close);
  request.on("upgrade", (_, upgraded, head) => {
    stream = upgraded.setNoDelay();
    const read = frameReader((opcode, payload) => {
      if (opcode === TEXT) events.message(payload.toString());
      if (opcode === PING) write(PONG, payload);
      if (opcode === CLOSE) upgraded.destroy();
    });
    upgraded.on("data", read).on("error", events.close).on("end", events.close).on("close", events.close);
    events.open();
    read(head);
  });
  request.end();
  return { send: (text) => write(TEXT, Buffer.from(text)), close: () => void (stream ?? request).destroy() };
}

/** Turns chunks of bytes into whole messages, as RFC 6455 frames them. */
function frameReader(take: (opcode: number, payload: Buffer) => void): (chunk: Buffer) => void {
  let [chunks, held, needed] = [[] as Buffer[], 0, 2];
  let fragments: Buffer[] = [];
  return (chunk) => {
    chunks.push(chunk);
    held += chunk.length;
    if (held < needed) return;
    let bytes = Buffer.concat(chunks);
    for (needed = 2; bytes.length >= needed; needed = 2) {
      const [first, short] = [bytes.readUInt8(0), bytes.readUInt8(1) & 0x7f];
      const start = short < 126 ? 2 : short === 126 ? 4 : 10;
      if (bytes.length < (needed = start)) break;
      needed += short < 126 ? short : short === 126 ? bytes.readUInt16BE(2) : bytes.readUIntBE(4, 6);
      if (bytes.length < needed) break;
      const payload = bytes.subarray(start, needed);
      bytes = bytes.subarray(needed);
      if ((first & 0x0f) >= CLOSE) take(first & 0x0f, payload);
      else if (fragments.push(payload) && first & 0x80) {
        take(TEXT, Buffer.concat(fragments));
        fragments = [];
      }
    }
    [chunks, held] = [[bytes], bytes.length];
  };
}
