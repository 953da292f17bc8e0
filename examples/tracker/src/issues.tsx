/** The list of issues, with its search, and the form for a new issue. */

import { useInfiniteLiveQuery } from "livelite/react";
import { type ReactElement, useEffect, useRef, useState } from "react";

import { Composer } from "./composer.js";
import { listOfIssues } from "./queries.js";
import type { Session } from "./session.js";

export function NewIssue({ user, live }: Session): ReactElement {
  // The choice outlasts a reload, as the draft does.
  const [isPrivate, setPrivate] = useState(localStorage.isPrivate === "true");
  useEffect(() => void (localStorage.isPrivate = isPrivate), [isPrivate]);
  const send = (title: string): Promise<unknown> => {
    // A device makes its own ids and times, so that the server gets the same row.
    const [id, opened] = [Math.floor(Math.random() * 2 ** 52), Math.floor(Date.now() / 1000)];
    return live.execute({
      name: "open",
      params: { id, title, opened, is_private: isPrivate },
    });
  };
  return (
    <Composer name={`of ${user}`} placeholder="A new issue" maxLength={200} send={send}>
      <label>
        <input type="checkbox" checked={isPrivate} onChange={() => setPrivate(!isPrivate)} /> Private
      </label>
      <button>Open</button>
    </Composer>
  );
}

export function Issues(): ReactElement {
  const [[search, setSearch], [status, setStatus]] = [useState(""), useState("all")];
  const { rows, error, hasMore, loadMore } = useInfiniteLiveQuery(
    (limit) => listOfIssues(search, status, limit),
    {
      keepPreviousRows: true,
    },
  );
  const end = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && loadMore());
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, [loadMore]);
  return (
    <>
      <search>
        <input
          type="search"
          placeholder="Search the titles"
          onChange={({ target }) => setSearch(target.value)}
        />
        <select aria-label="Status" onChange={({ target }) => setStatus(target.value)}>
          <option value="all">Open and closed</option>
          <option value="open">Open</option>
          <option value="closed">Closed</option>
        </select>
      </search>
      <ul>
        {rows.map(({ id, title, author, opened, comments, isClosed, isPrivate }) => (
          <li key={id}>
            <a href={`#${id}`}>{isClosed ? <s>{title}</s> : title}</a>{" "}
            <small>
              {author}, {opened.toLocaleDateString()}, comments: {comments}
              {isPrivate && ", private"}
            </small>
          </li>
        ))}
      </ul>
      <p ref={end}>{error ? "The list cannot be shown." : hasMore ? "Loading…" : "No more issues."}</p>
    </>
  );
}
