/** Signing in, the state of the connection, and the writes that the server has refused. */

import type { RefusedWrite } from "livelite";
import { LiveliteProvider, useLiveQuery, useStatus } from "livelite/react";
import { type ReactElement, useState, useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";

import { Issue } from "./issue.js";
import { Issues, NewIssue } from "./issues.js";
import { oneIssue } from "./queries.js";
import { type Session, loadRows, login, openSession, signIn, signOut } from "./session.js";

function SignIn({ user }: { user?: string }): ReactElement {
  const [problem, setProblem] = useState<Error>();
  return (
    <form action={(form) => signIn(user ?? String(form.get("name"))).catch(setProblem)}>
      {user ? "Your login has expired." : <input name="name" placeholder="Your name" required />}
      <button>Sign in{user && " again"}</button>
      {problem && <p role="alert">{problem.message}</p>}
    </form>
  );
}

function Refusal({ live, refusal: { id, write, error } }: Session & { refusal: RefusedWrite }): ReactElement {
  const { params } = write as { params: { id: number; issue?: number; title?: string; body?: string } };
  const [issue] = useLiveQuery(oneIssue(params.issue ?? params.id)).rows;
  const text = params.body ?? params.title;
  return (
    <p role="alert">
      {text ? `“${text}”` : "Your change"} was not saved
      {issue && (
        <>
          {" "}
          to <a href={`#${issue.id}`}>{issue.title}</a>
        </>
      )}
      . {error.code === "refused" ? error.message : "The server could not take it."}{" "}
      <button onClick={() => live.dismiss(id)}>Dismiss</button>
    </p>
  );
}

function onAddress(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

function Tracker({ hasRows, ...session }: Session & { hasRows: boolean }): ReactElement {
  const { state, reason, pending } = useStatus();
  const id = useSyncExternalStore(onAddress, () => /^#(\d+)$/.exec(location.hash)?.[1]);
  const isExpired = reason?.code === "unauthorized";
  return (
    <main>
      <header>
        <h1>
          <a href="#">Issues</a>, for {session.user}
        </h1>
        <span role="status">
          {state === "reconnecting" && !isExpired && "Offline. "}
          {pending > 0 && `Pending changes: ${pending}`}
        </span>
        {isExpired && <SignIn user={session.user} />}
        <button onClick={() => signOut(session)}>Sign out</button>
      </header>
      {session.live.refusedWrites().map((refusal) => (
        <Refusal key={refusal.id} {...session} refusal={refusal} />
      ))}
      {hasRows && id && <Issue key={id} {...session} id={Number(id)} />}
      <div hidden={hasRows && !!id}>
        {hasRows ? (
          <>
            <NewIssue {...session} />
            <Issues />
          </>
        ) : (
          "Loading…"
        )}
      </div>
    </main>
  );
}

async function start(): Promise<void> {
  if (!login) return root.render(<SignIn />);
  const session = await openSession(login);
  const show = (hasRows: boolean): void =>
    root.render(
      <LiveliteProvider client={session.live}>
        <Tracker {...session} hasRows={hasRows} />
      </LiveliteProvider>,
    );
  show(false);
  await loadRows(session.live);
  show(true);
}

const root = createRoot(document.querySelector("#app") as Element);
void navigator.serviceWorker?.register("/offline.js");
start().catch((error) => {
  console.error(error);
  root.render(<p role="alert">This browser cannot open the tracker’s data. Try a reload.</p>);
});
