/** The user's login, and the device's file that goes with the login. Each tab loads anew when the login changes. */

import type { Client } from "livelite";
import { deleteDatabase, open } from "livelite/browser";

import { SEARCH_INDEX } from "./queries.js";

export interface Session {
  user: string;
  live: Client;
}

export const login: { user: string; token: string; url: string } | null = JSON.parse(
  localStorage.login ?? "null",
);
addEventListener("storage", ({ key }) => (key === "login" || key === null) && location.reload());

/** The same user finds the same file, with its pending writes. */
export async function signIn(name: string): Promise<void> {
  const response = await fetch("/sign-in", { method: "POST", body: name }).catch(() => undefined);
  if (!response?.ok) throw new Error((await response?.text()) ?? "The server cannot be reached.");
  localStorage.login = await response.text();
  location.reload();
}

export async function signOut({ user, live }: Session): Promise<void> {
  const hasDrafts = Object.keys(localStorage).some((key) => key.startsWith("draft"));
  const hasUnsent = hasDrafts || live.status.pending + live.status.refused > 0;
  if (hasUnsent && !confirm("Your drafts and unsent changes will be lost. Sign out?")) return;
  await deleteDatabase(`tracker of ${user}`);
  localStorage.clear();
  location.reload();
}

/** Only the first visit waits for the server. */
export async function loadRows(live: Client): Promise<void> {
  await Promise.all([live.follow({ name: "issues" }).ready, live.follow({ name: "comments" }).ready]);
  await live.execute({ sql: SEARCH_INDEX });
}

export async function openSession({ user, ...sync }: NonNullable<typeof login>): Promise<Session> {
  return { user, live: await open(`tracker of ${user}`, { sync }) };
}
