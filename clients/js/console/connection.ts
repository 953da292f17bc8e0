/** A connection to the console's database, over which values arrive exactly. */

import type { Dial } from "../src/connection.js";
import { Link } from "../src/link.js";
import { Results } from "../src/results.js";
import { markReals } from "./values.js";

export class Connection {
  readonly link: Link;
  readonly results: Results;

  constructor(dial: Dial) {
    const exact: Dial = (events) => dial({ ...events, message: (text) => events.message(markReals(text)) });
    this.link = new Link(exact);
    this.results = new Results(this.link, undefined, false);
  }

  onChange(listener: () => void): void {
    this.link.listen((isGreeting) => isGreeting || listener());
  }

  /** Calls `listener` each time that the connection opens: the server may have been started otherwise. */
  onOpen(listener: () => void): void {
    const ifOpen = (): void => void (this.link.state === "open" && listener());
    this.onChange(ifOpen);
    ifOpen();
  }
}
