import { useInfiniteLiveQuery } from "livelite/react";
import { type ReactElement, useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";

import { Comments } from "./comments.js";
import { type Issue, issuesFor } from "./queries.js";
import { type Session, signIn, submitted } from "./session.js";

type Report = (error: Error) => void;

function App(): ReactElement {
  const [session, setSession] = useState<Session>();
  if (session) return <Issues session={session} />;
  return (
    <form onSubmit={(event) => signIn(submitted(event).name).then(setSession)}>
      <input name="name" placeholder="Your name" required />
      <button>Sign in</button>
    </form>
  );
}

function Issues({ session }: { session: Session }): ReactElement {
  const { user, live, grant } = session;
  const [refusal, report] = useState<Error>();
  const { rows, error, hasMore, loadMore } = useInfiniteLiveQuery(
    (limit) => ({ ...issuesFor(user, limit), grant: grant(`issues/${limit}`) }),
    { client: live, pageSize: 30 },
  );
  const end = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && loadMore());
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, [loadMore]);
  const open = ({ title, hidden }: Record<string, string>): void =>
    void live.execute({ name: "open", params: { title, is_private: Boolean(hidden) } }).catch(report);
  const problem = refusal ?? error;
  return (
    <main onSubmitCapture={() => report(undefined)}>
      <h1>Issues, for {user}</h1>
      {problem && <p role="alert">{problem.message}</p>}
      <form onSubmit={(event) => open(submitted(event))}>
        <input name="title" placeholder="A new issue" required />
        <label>
          <input name="hidden" type="checkbox" /> Private
        </label>
        <button>Open</button>
      </form>
      {rows.map((issue) => (
        <Entry key={issue.id} session={session} issue={issue} report={report} />
      ))}
      <p ref={end}>{hasMore ? "Loading…" : "No more issues."}</p>
    </main>
  );
}

function Entry({ session, issue, report }: { session: Session; issue: Issue; report: Report }): ReactElement {
  const [isShown, show] = useState(false);
  const close = (): void =>
    void session.live.execute({ name: "close", params: { id: issue.id } }).catch(report);
  return (
    <details onToggle={(event) => show(event.currentTarget.open)}>
      <summary>
        {issue.isClosed ? <s>{issue.title}</s> : issue.title}{" "}
        <small>
          {issue.author}, {issue.opened.toLocaleDateString()}, comments: {issue.comments}
          {issue.isPrivate && ", private"}
        </small>
      </summary>
      {isShown && <Comments session={session} issue={issue.id} report={report} />}
      {isShown && !issue.isClosed && <button onClick={close}>Close the issue</button>}
    </details>
  );
}

createRoot(document.querySelector("#app") as Element).render(<App />);
