/** The parts of the console that need only the protocol: the schema, the cards and the form for writes. */

import type { Dial } from "../src/connection.js";
import { Card } from "./card.js";
import { Connection } from "./connection.js";
import { find, showState } from "./dom.js";
import { Drafts, type Draft } from "./saved.js";
import { showSchema } from "./schema.js";
import { offerWrites } from "./write.js";

export type Example = [title: string, sql: string];

export class Workbench {
  private readonly cards = new Set<Card>();
  private drafts = new Drafts("query");
  private lastId = 0;

  private constructor(
    readonly connection: Connection,
    private readonly dialCard: Dial,
  ) {
    connection.onOpen(() => this.cards.forEach((card) => card.restart()));
    find("#add").addEventListener("click", () => this.openBlank());
    offerWrites(connection);
    showSchema(
      connection,
      (title, sql) => this.add(title, sql).focus(),
      () => this.cards.forEach((card) => card.explain()),
    );
  }

  /** `dialCard` need not sign in, since the cards start again whenever `dial` has connected. */
  static async open(dial: Dial, dialCard = dial): Promise<Workbench> {
    const connection = new Connection(dial);
    const { link } = connection;
    connection.onChange(() =>
      link.state === "open" ? showState("connected", "live") : showState(link.state),
    );
    await link.ready;
    return new Workbench(connection, dialCard);
  }

  /** Shows the queries that are saved under this name. Without any, it shows the examples. */
  showCards(name: string, examples: Example[]): void {
    this.drafts = new Drafts(name);
    find("#demo").hidden = examples.length === 0;
    this.drafts.all().forEach((draft) => this.show(draft));
    if (this.cards.size === 0) examples.forEach(([title, sql]) => this.add(title, sql));
    if (this.cards.size === 0) this.openBlank();
  }

  private show(draft: Draft): Card {
    const card = new Card(this.dialCard, draft, this.drafts, () => this.cards.delete(card));
    this.cards.add(card);
    return card;
  }

  private add(title: string, sql: string): Card {
    this.lastId = Math.max(Date.now(), this.lastId + 1);
    const draft = { id: String(this.lastId), title, sql, params: "" };
    this.drafts.save(draft);
    return this.show(draft);
  }

  private openBlank(): void {
    const numbers = this.drafts.all().map(({ title }) => Number(/^Query (\d+)$/.exec(title)?.[1] ?? 0));
    this.add(`Query ${Math.max(0, ...numbers) + 1}`, "").focus();
  }
}
