/** What has been typed, kept in the browser. Each query has its own entry, so that two tabs lose nothing of each other's. */

export interface Draft {
  id: string;
  title: string;
  sql: string;
  params: string;
}

export class Drafts {
  private readonly prefix: string;

  constructor(kind: string) {
    this.prefix = `livelite ${new URL(".", import.meta.url).href} ${kind} `;
  }

  /** In the order of their ids. */
  all(): Draft[] {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    return keys.sort().map((key) => JSON.parse(localStorage[key]));
  }

  save(draft: Draft): void {
    localStorage.setItem(this.prefix + draft.id, JSON.stringify(draft));
  }

  remove(draft: Draft): void {
    localStorage.removeItem(this.prefix + draft.id);
  }

  /** Fills a form in, and saves it whenever it changes. */
  attach(form: HTMLFormElement, draft: Draft): void {
    for (const name of ["sql", "params"] as const) {
      const field = form.elements.namedItem(name) as HTMLInputElement;
      field.value = draft[name];
      field.addEventListener("input", () => this.save(Object.assign(draft, { [name]: field.value })));
    }
  }
}
