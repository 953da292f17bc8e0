/** A form for a line of text. The draft outlasts a reload, and is emptied once the device has stored the write. */

import { type FormEvent, type ReactElement, type ReactNode, useState } from "react";

interface Props {
  /** What the draft is kept under. */
  name: string;
  placeholder: string;
  maxLength: number;
  send(text: string): Promise<unknown>;
  children: ReactNode;
}

export function Composer({ name, send, children, ...input }: Props): ReactElement {
  const key = `draft ${name}`;
  const [text, setText] = useState(localStorage.getItem(key) ?? "");
  const [state, setState] = useState<"typing" | "storing" | "failed">("typing");
  const type = (text: string): void => {
    setText(text);
    if (text) localStorage.setItem(key, text);
    else localStorage.removeItem(key);
  };
  const submit = (event: FormEvent): void => {
    event.preventDefault();
    if (state === "storing") return;
    setState("storing");
    const stored = (): void => (type(""), setState("typing"));
    send(text.trim()).then(stored, () => setState("failed"));
  };
  return (
    <form onSubmit={submit}>
      <input
        {...input}
        required
        pattern=".*\S.*"
        title="Write a word or more."
        value={text}
        readOnly={state === "storing"}
        onChange={({ target }) => type(target.value)}
      />
      {children}
      {state === "failed" && <p role="alert">This browser could not store that. Try again.</p>}
    </form>
  );
}
