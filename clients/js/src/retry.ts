/** Trying again after a fault that may pass. */

const FIRST_DELAY_MS = 100;
const LAST_DELAY_MS = 30_000;
/** A call of the application's function that takes longer counts as failed. Its value is still taken if it comes. */
const FETCH_MS = 10_000;

/** How long to wait after so many failures in a row. The jitter keeps clients from coming back all at once. */
export function delayAfter(failures: number): number {
  return Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), LAST_DELAY_MS) * (0.5 + Math.random() / 2);
}

/** Calls a function of the application's until a call gives a value. */
export class Fetching<T> {
  private tries = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private isOver = false;

  constructor(
    private readonly fetch: () => T | Promise<T>,
    private readonly onValue: (value: T) => void,
    /** Returns whether to go on. */
    private readonly onFailure: (error: unknown, tries: number) => boolean,
  ) {
    this.tryNow();
  }

  tryNow(): void {
    if (this.isOver) return;
    const tries = ++this.tries;
    let hasFailed = false;
    const fail = (error: unknown): void => {
      if (this.isOver || hasFailed || tries !== this.tries) return;
      hasFailed = true;
      if (!this.onFailure(error, tries)) this.stop();
      else if (!this.isOver) this.after(delayAfter(tries), () => this.tryNow());
    };
    this.after(FETCH_MS, () => fail(new Error("there is no answer")));
    new Promise<T>((resolve) => resolve(this.fetch())).then((value) => {
      if (this.isOver) return;
      this.stop();
      this.onValue(value);
    }, fail);
  }

  stop(): void {
    this.isOver = true;
    clearTimeout(this.timer);
  }

  private after(delay: number, next: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(next, delay);
  }
}

/** Rejects after three failures. */
export function fetchThrice<T>(fetch: () => T | Promise<T>): Promise<T> {
  return new Promise(
    (resolve, reject) => new Fetching(fetch, resolve, (error, tries) => tries < 3 || (reject(error), false)),
  );
}
