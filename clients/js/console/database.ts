/** The console of one database on a server. */

import type { Dial } from "../src/connection.js";
import { dialServers } from "../src/socket.js";
import { RETRY_MS, base, get, readSettings, signIn, token } from "./access.js";
import { showCharts } from "./charts.js";
import type { Connection } from "./connection.js";
import { everySecond, showState } from "./dom.js";
import { showListing } from "./listing.js";
import { Workbench } from "./workbench.js";

const SILENCE_MS = 2000;

const dialServer = dialServers([base], () => token);
const dial: Dial = async (events) => {
  for (;;) {
    // A WebSocket does not say why it is refused, so a plain request goes first.
    await signIn("v1/subscriptions?limit=1");
    try {
      return await dialServer(events);
    } catch {
      showState("cannot open a WebSocket to the server");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
};

/** A server that is frozen keeps its sockets open. */
function watchForSilence({ link }: Connection): void {
  const say = (text: string, className?: string): void =>
    void (link.state === "open" && showState(text, className));
  everySecond(async () => {
    const timer = setTimeout(() => say("the server does not answer"), SILENCE_MS);
    await get("healthz").finally(() => clearTimeout(timer));
    say("connected", "live");
  });
}

const workbench = await Workbench.open(dial, dialServer);
const { queries } = await readSettings();
workbench.showCards(queries.length > 0 ? "demo" : "query", queries);
watchForSilence(workbench.connection);
showCharts();
showListing(workbench.connection);
