/** One query: its SQL and parameters, its strategy, and its live result. */

import type { Client, LiveQuery, LiveState, Params, Value } from "../src/index.js";
import { type WireValue, decode } from "../src/values.js";
import { count, find, onSubmit } from "./dom.js";
import { Grid } from "./grid.js";

export function readParams(text: string): Params {
  const parsed: WireValue[] | Record<string, WireValue> = JSON.parse(
    /^\s*[[{]/.test(text) ? text : `[${text}]`,
  );
  return Array.isArray(parsed)
    ? parsed.map(decode)
    : Object.fromEntries(Object.entries(parsed).map(([name, value]) => [name, decode(value)]));
}

export function addCard(client: Client, title: string, sql: string): HTMLElement {
  const card = find<HTMLTemplateElement>("#card").content.firstElementChild?.cloneNode(true) as HTMLElement;
  const [input, params] = [
    find<HTMLTextAreaElement>("textarea", card),
    find<HTMLInputElement>("input", card),
  ];
  const [strategy, reason, problem, tally] = [
    find(".strategy", card),
    find(".reason", card),
    find(".problem", card),
    find(".tally", card),
  ];
  const grid = new Grid();
  let query: LiveQuery<Value[]> | undefined;

  const show = (state: LiveState<Value[]>): void => {
    grid.show(state);
    card.dataset.status = state.status;
    problem.textContent = state.error?.message ?? "";
    tally.textContent = state.status === "live" ? count(state.rows.length, "row") : state.status;
  };
  const run = (): void => {
    query?.close();
    strategy.textContent = reason.textContent = "";
    try {
      const statement = { sql: input.value, params: readParams(params.value) };
      const mine = (query = client.store<Value[]>({ ...statement, label: title, arrays: true }));
      mine.subscribe(show);
      client.explain(statement).then(
        (plan) => {
          if (query !== mine) return;
          const costs = plan.writes.map(
            (cost) => `${cost.table}: a ${cost.effect} of ${cost.wakes} subscriptions`,
          );
          [strategy.textContent, reason.textContent] = [plan.strategy, plan.reason];
          strategy.title = costs.join("\n");
          reason.title = [plan.reason, ...costs].join("\n");
        },
        () => {}, // The subscription shows the same error.
      );
    } catch {
      problem.textContent = 'Parameters are JSON, such as 7, "text" or {"room": 7}.';
    }
  };

  find("h2", card).textContent = title;
  input.value = sql;
  card.append(grid.element);
  onSubmit(find("form", card), run);
  find(".close", card).addEventListener("click", () => {
    query?.close();
    card.remove();
    find("#add").focus();
  });
  find("#cards").append(card);
  if (sql) run();
  return card;
}
