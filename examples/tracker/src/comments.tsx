import { createCollection, useLiveQuery } from "@tanstack/react-db";
import { liveCollectionOptions } from "livelite/tanstack";
import { type ReactElement, useMemo } from "react";

import { type Comment, commentsFor } from "./queries.js";
import { type Session, submitted } from "./session.js";

interface Props {
  session: Session;
  issue: number;
  report: (error: Error) => void;
}

export function Comments({ session: { user, live, grant }, issue, report }: Props): ReactElement {
  const comments = useMemo(() => {
    const options = liveCollectionOptions<Comment, string>({
      client: live,
      query: { ...commentsFor(user, issue), grant: grant(`comments/${issue}`) },
      getKey: (comment) => comment.id,
      insert: ({ id, body }) => ({ name: "comment", params: { id, issue, body } }),
    });
    return createCollection(options);
  }, [user, live, grant, issue]);
  const { data } = useLiveQuery(
    (q) => q.from({ comments }).orderBy((row) => row.comments.written),
    [comments],
  );
  const add = ({ body }: Record<string, string>): void => {
    const comment = { id: crypto.randomUUID(), issue, author: user, body, written: new Date() };
    comments.insert(comment).isPersisted.promise.catch(report);
  };
  return (
    <>
      {data.map(({ id, author, body }) => (
        <p key={id}>
          <b>{author}:</b> {body}
        </p>
      ))}
      <form onSubmit={(event) => add(submitted(event))}>
        <input name="body" placeholder="A comment" required />
        <button>Send</button>
      </form>
    </>
  );
}
