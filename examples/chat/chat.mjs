// A chat in the terminal, on named queries and JWTs. From the top of the repository:
//
//   npm --prefix clients/js ci && npm --prefix clients/js run build
//   sqlite3 chat.db < examples/chat/schema.sql
//   export CHAT_SECRET=$(openssl rand -hex 32)
//   livelite serve chat.db --allow-writes --config examples/chat/livelite.toml &
//   node examples/chat/chat.mjs ann      # and another name, with the same secret, in another terminal
//
// Type to talk. /join ROOM changes rooms, and /leave gives up the right to read this one.
import { createHmac } from "node:crypto";
import { createInterface } from "node:readline";

import { connect } from "../../clients/js/dist/index.js";

const [name = "guest", url = "http://127.0.0.1:7070"] = process.argv.slice(2);

// In a real application your sign-in service makes this, and clients never see the secret.
function token() {
  const now = Math.floor(Date.now() / 1000);
  const claims = { sub: name, aud: "chat", iat: now, exp: now + 300 };
  const body = [{ alg: "HS256" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${body}.${createHmac("sha256", process.env.CHAT_SECRET).update(body).digest("base64url")}`;
}

const live = connect(url, { token });
const write = (name, params) => live.execute({ name, params }, { sync: true });
let room = "lobby";
await write("join", { room });

const messages = live.subscribe({ name: "messages", params: { room } }, (rows) => {
  console.clear();
  const lines = rows.toReversed().map((row) => `${row.author}: ${row.body}`.replace(/\p{Cc}/gu, " "));
  console.log([`#${room}`, ...lines].join("\n"));
});

for await (const line of createInterface(process.stdin)) {
  if (line.startsWith("/join ")) {
    await write("join", { room: (room = line.slice(6)) });
    messages.rebind({ room });
  } else if (line === "/leave") await write("leave", { room });
  else await write("say", { room, body: line });
}
live.close();
