/** One issue, at an address of its own. */

import { useLiveQuery, useStatus } from "livelite/react";
import type { ReactElement } from "react";

import { Composer } from "./composer.js";
import { commentsOn, oneIssue } from "./queries.js";
import type { Session } from "./session.js";

export function Issue({ id, user, live }: Session & { id: number }): ReactElement | undefined {
  const [{ rows, status }, comments] = [useLiveQuery(oneIssue(id)), useLiveQuery(commentsOn(id)).rows];
  useStatus(); // renders again when the pending writes change
  const pending = live.pendingWrites().map(({ write }) => (write as { params: { id: unknown } }).params.id);
  const send = (body: string): Promise<unknown> =>
    live.execute({
      name: "comment",
      params: { id: crypto.randomUUID(), issue: id, body, written: Date.now() },
    });
  const [issue] = rows;
  if (!issue) return status === "live" ? <p>There is no such issue on this device.</p> : undefined;
  return (
    <article>
      <h2>
        {issue.title} {issue.isClosed && <small>closed</small>}
      </h2>
      {comments.map(({ id, author, body }) => (
        <p key={id}>
          <b>{author}:</b> {body} {pending.includes(id) && <small>pending</small>}
        </p>
      ))}
      <Composer name={`of ${user} on ${id}`} placeholder="A comment" maxLength={5000} send={send}>
        <button disabled={issue.isClosed}>Send</button>
      </Composer>
      {issue.author === user && !issue.isClosed && (
        <button onClick={() => live.execute({ name: "close", params: { id } })}>Close the issue</button>
      )}
    </article>
  );
}
