/** Building the page. Text only ever goes in as text. */

type Properties<K extends keyof HTMLElementTagNameMap> = Partial<
  Omit<HTMLElementTagNameMap[K], "innerHTML" | "outerHTML">
>;

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Properties<K> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function find<E extends Element = HTMLElement>(selector: string, within: ParentNode = document): E {
  const element = within.querySelector<E>(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

/** Runs `action` when the form is submitted, or on Ctrl-Enter anywhere in it. */
export function onSubmit(form: HTMLFormElement, action: () => void): void {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const isCommand = event.ctrlKey || event.metaKey;
    // A key that is held down only makes new lines.
    if (isCommand || (event.repeat && !(event.target instanceof HTMLTextAreaElement))) event.preventDefault();
    if (isCommand && !event.repeat) form.requestSubmit();
  });
}

/** Leaves text that is the same alone, and with it any selection. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** A failure is passed over: the header says when the server cannot be reached. */
export function everySecond(work: () => Promise<void>): void {
  void work()
    .catch(() => {})
    .then(() => setTimeout(() => everySecond(work), 1000));
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Says in the header, the title and the form for writes which database the page is about. */
export function nameDatabase(name: string): void {
  Object.assign(find("#database"), { textContent: name, hidden: false });
  find("#write h2").textContent = `Write to ${name}`;
  document.title = `${name} · livelite`;
}

export function showState(text: string, className = "problem"): void {
  Object.assign(find("#state"), { textContent: text, className });
}
