/** The server's subscriptions, and a chart of their updates and latency. */

import { count, find, h } from "./dom.js";

const SECONDS = 60;

interface Summary {
  id: string;
  label: string | null;
  sql: string;
  strategy: string;
  status: string;
  rows: number;
  changes_received: number;
  updates_sent: number;
  average_latency_ms: number;
}

function plot(id: string, samples: number[], format: (value: number) => string): void {
  const top = Math.max(...samples, 1e-9);
  const points = samples.map(
    (value, at) => `${SECONDS - samples.length + at},${(30 - (28 * value) / top).toFixed(1)}`,
  );
  find(`#${id} polyline`).setAttribute("points", points.join(" "));
  find(`#${id} strong`).textContent = format(samples.at(-1) ?? 0);
  find(`#${id} .peak`).textContent = `peak ${format(top)}`;
}

export async function showActivity(list: () => Promise<Response>): Promise<never> {
  let before = new Map<string, Summary>();
  let [updates, latencies]: [number[], number[]] = [[], []];
  for (; ; await new Promise((resolve) => setTimeout(resolve, 1000))) {
    const page: { subscriptions?: Summary[]; next?: string | null } = await list()
      .then((response) => response.json())
      .catch(() => ({}));
    const all = page.subscriptions ?? [];
    const growth = (of: (one: Summary) => number): number =>
      all.reduce((sum, one) => sum + of(one) - of(before.get(one.id) ?? one), 0);
    const latency =
      growth((one) => one.average_latency_ms * one.changes_received) /
      (growth((one) => one.changes_received) || 1);
    updates = [...updates, growth((one) => one.updates_sent)].slice(-SECONDS);
    latencies = [...latencies, Math.max(latency, 0)].slice(-SECONDS);
    before = new Map(all.map((one) => [one.id, one]));

    plot("updates", updates, (value) => value.toFixed(0));
    plot("latency", latencies, (value) => `${value.toFixed(2)} ms`);
    find("#total").textContent = `${page.next ? "the first " : ""}${count(all.length, "subscription")}`;
    const number = (value: string | number): HTMLElement =>
      h("td", { className: "number" }, value.toLocaleString("en"));
    const row = (one: Summary): HTMLElement =>
      h(
        "tr",
        {},
        h("td", { title: one.sql }, one.label ?? one.sql),
        h("td", { className: one.status }, one.status),
        h("td", {}, one.strategy),
        number(one.rows),
        number(one.updates_sent),
        number(`${one.average_latency_ms.toFixed(2)} ms`),
      );
    find("#subscriptions").replaceChildren(...all.map(row));
  }
}
