/** The console of one database on a server. */

import type { Dial } from "../src/connection.js";
import { dialServers } from "../src/socket.js";
import { RETRY_MS, base, readSettings, signIn, token } from "./access.js";
import { showCharts } from "./charts.js";
import { showState } from "./dom.js";
import { showListing } from "./listing.js";
import { Workbench } from "./workbench.js";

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

const workbench = await Workbench.open(dial, dialServer);
const { queries } = await readSettings();
workbench.showCards(queries.length > 0 ? "demo" : "query", queries);
showCharts();
showListing(workbench.connection);
