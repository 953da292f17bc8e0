import { type Client, connect } from "livelite";

export interface Session {
  user: string;
  live: Client;
  /** What fetches a grant from the back end. The client calls it again before the grant expires. */
  grant(path: string): () => Promise<string>;
}

export async function signIn(name: string): Promise<Session> {
  const { user, token, liveUrl } = await (await fetch("sign-in", { method: "POST", body: name })).json();
  const grant = (path: string) => async (): Promise<string> => {
    const response = await fetch(`grants/${path}`, { headers: { Authorization: `Bearer ${token}` } });
    if (!response.ok) throw new Error(response.statusText);
    return response.text();
  };
  return { user, live: connect(liveUrl, { token }), grant };
}

/** The fields of a form that is being submitted. The form is cleared. */
export function submitted(event: {
  preventDefault(): void;
  currentTarget: HTMLFormElement;
}): Record<string, string> {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.currentTarget));
  event.currentTarget.reset();
  return fields as Record<string, string>;
}
