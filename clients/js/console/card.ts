/** One query: its SQL and parameters, its strategy, and its live result. It has a connection to itself, so a slow query holds up no other card. */

import type { Plan, PlanNode } from "../src/client.js";
import type { Dial } from "../src/connection.js";
import type { Link } from "../src/link.js";
import type { Message } from "../src/messages.js";
import { LOADING, LiveQuery, type LiveState } from "../src/live.js";
import { fieldsOf } from "../src/spec.js";
import type { WireRow } from "../src/rows/table.js";
import type { Params } from "../src/values.js";
import { Connection } from "./connection.js";
import { count, find, h, onSubmit, setText } from "./dom.js";
import { Grid } from "./grid.js";
import type { Draft, Drafts } from "./saved.js";
import { readParams } from "./values.js";

/** A result that is this much older than the database is marked. */
const BEHIND_MS = 1000;

interface Run {
  statement: { sql: string; params: Params };
  /** What the form held when the query was run. */
  typed: Pick<Draft, "sql" | "params">;
  link: Link;
  query: LiveQuery<WireRow>;
  isBehind: boolean;
}

export class Card {
  private readonly element = find<HTMLTemplateElement>("#card").content.firstElementChild?.cloneNode(
    true,
  ) as HTMLElement;
  private readonly grid = new Grid();
  private running: Run | undefined;

  constructor(
    private readonly dial: Dial,
    private readonly draft: Draft,
    drafts: Drafts,
    onRemoved: () => void,
  ) {
    const form = find<HTMLFormElement>("form", this.element);
    this.part("h2").textContent = draft.title;
    drafts.attach(form, draft);
    form.addEventListener("input", () => this.running && this.show(this.running.query.state));
    onSubmit(form, () => this.run());
    this.part(".copy").addEventListener("click", () => navigator.clipboard.writeText(this.grid.text()));
    this.part(".copy").hidden = !navigator.clipboard;
    this.part(".close").addEventListener("click", () => {
      this.stop();
      this.element.remove();
      drafts.remove(draft);
      onRemoved();
      find("#add").focus();
    });
    this.part("footer").before(this.grid.element);
    find("#cards").append(this.element);
    if (draft.sql) this.run();
  }

  focus(): void {
    this.part("textarea").focus();
  }

  /** Runs the last query again: a server that is back may give another plan, or no error any more. */
  restart(): void {
    if (this.running) this.start(this.running);
  }

  /** Asks for the strategy, which can change with the schema. */
  async explain(): Promise<void> {
    const running = this.running;
    const asked = running && running.link.ask({ type: "explain", ...fieldsOf(running.statement) });
    // The subscription shows any error.
    const plan = (await asked?.catch(() => undefined)) as (Message & Plan) | undefined;
    if (running === this.running) this.showPlan(plan);
  }

  private part(selector: string): HTMLElement {
    return find(selector, this.element);
  }

  private run(): void {
    try {
      const { sql, params } = this.draft;
      this.grid.show(LOADING);
      this.start({ statement: { sql, params: readParams(params) }, typed: { sql, params } });
    } catch (error) {
      this.stop();
      this.show({ ...LOADING, status: "error", error: error as LiveState["error"] });
    }
  }

  private start({ statement, typed }: Pick<Run, "statement" | "typed">): void {
    this.stop();
    const { link, results } = new Connection(this.dial);
    const query = new LiveQuery<WireRow>(results, { ...statement, label: this.draft.title, isRaw: true });
    const run = (this.running = { statement, typed, link, query, isBehind: false });
    query.subscribe((state) => run === this.running && this.show(state));
    void this.explain();
    // The link is closed in the end, and then fails the request.
    this.keepChecking(run).catch(() => {});
  }

  private stop(): void {
    const { link } = this.running ?? {};
    this.running = undefined;
    link?.close();
    this.showPlan(undefined);
  }

  /** The server answers `sync` once the rows show all that was committed before. So a late answer leaves the rows that much behind. */
  private async keepChecking(run: Run): Promise<never> {
    const mark = (isBehind: boolean): void => {
      if (run !== this.running || run.isBehind === isBehind) return;
      run.isBehind = isBehind;
      this.show(run.query.state);
    };
    for (;;) {
      if (!run.isBehind) await new Promise((resolve) => setTimeout(resolve, BEHIND_MS));
      let isLate = false;
      const timer = setTimeout(() => mark((isLate = true)), BEHIND_MS);
      await run.link.ask({ type: "sync" }).finally(() => clearTimeout(timer));
      mark(isLate);
    }
  }

  private show(state: LiveState<WireRow>): void {
    const status = this.statusOf(state);
    // After a reconnect, the old rows hold the scroll position until the new rows come.
    if (state.columns.length > 0 || state.status === "error") this.grid.show(state);
    this.element.dataset.status = status;
    setText(this.part(".problem"), state.error?.message ?? "");
    setText(this.part(".tally"), status === "live" ? count(state.rows.length, "row") : status);
  }

  private statusOf({ status }: LiveState<WireRow>): string {
    if (!this.running) return status;
    const { typed, isBehind } = this.running;
    if (typed.sql !== this.draft.sql || typed.params !== this.draft.params) return "edited, not run yet";
    return status === "live" && isBehind ? "catching up" : status;
  }

  private showPlan(plan: Plan | undefined): void {
    const costs = plan?.writes.map(
      (cost) => `A write to ${cost.table}: a ${cost.effect} of ${cost.wakes} subscriptions`,
    );
    Object.assign(this.part(".strategy"), {
      textContent: plan?.strategy ?? "",
      title: costs?.join("\n") ?? "",
    });
    this.part(".reason").textContent = plan?.reason ?? "";
    this.part(".operators").replaceChildren(...(plan ? [operatorItem(plan.tree)] : []));
  }
}

function operatorItem({ operator, tables, cost, detail, children }: PlanNode): HTMLElement {
  const of = tables.length > 0 ? ` of ${tables.join(", ")}` : "";
  const label = h("span", { title: detail }, `${operator}${of}: a write costs a ${cost}`);
  return h("li", {}, label, ...(children.length > 0 ? [h("ul", {}, ...children.map(operatorItem))] : []));
}
