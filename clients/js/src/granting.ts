/** Keeps a subscription's grant fresh. */

import { Fetching } from "./retry.js";
import type { Claims, Grant } from "./spec.js";
import { LiveliteError } from "./values.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Payload = Claims & { params?: unknown; sub?: unknown; exp?: number; iat?: number };

/** What a grant says, unchecked. There is nothing if the text is no JWT. */
export function payloadOf(grant: string | undefined): Payload | undefined {
  try {
    const bytes = atob((grant?.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"));
    return (
      JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))) ?? undefined
    );
  } catch {
    return undefined;
  }
}

export function claimsOf(grant: string | undefined): Claims | undefined {
  const payload = payloadOf(grant);
  return payload && { sql: payload.sql, layout: payload.layout };
}

/** The same for grants of the same query. */
export function queryOf(grant: string): string {
  return JSON.stringify([claimsOf(grant), payloadOf(grant)?.params]);
}

/** A function that hands on a proxy's error page has failed too. */
export async function fetchGrant(fetch: Exclude<Grant, string>): Promise<string> {
  const grant = await fetch();
  if (!payloadOf(grant)) throw new Error("what the function has given is no grant");
  return grant;
}

export class Granting {
  grant: string | undefined;
  /** Until when a refusal of the grant is final. A grant that has once been accepted can only have expired. */
  private freshUntil = 0;
  private fetching: Fetching<string> | undefined;
  private renewal: ReturnType<typeof setTimeout> | undefined;
  private isFailing = false;

  constructor(
    private readonly fetch: Exclude<Grant, string>,
    private readonly onGrant: (grant: string) => void,
    /** Hears once that there is no grant, and that none can be fetched for now. */
    private readonly onStall: (error: LiveliteError) => void,
  ) {
    this.renew();
  }

  accepted(): void {
    this.freshUntil = 0;
  }

  /** Returns whether a new grant may help. A grant can expire while the machine sleeps, or the connection is down. */
  refused(): boolean {
    if (Date.now() < this.freshUntil) return false;
    this.grant = undefined;
    this.renew();
    return true;
  }

  /** The network is back. */
  hurry(): void {
    if (this.isFailing) this.fetching?.tryNow();
  }

  stop(): void {
    this.fetching?.stop();
    clearTimeout(this.renewal);
  }

  /** Fetches a grant, and does so again when two thirds of its time have passed. */
  private renew(): void {
    this.stop();
    this.isFailing = false;
    const take = (grant: string): void => {
      // Where the grant says when it was issued, this machine's clock does not matter.
      const { exp = NaN, iat = Date.now() / 1000 } = payloadOf(grant) ?? {};
      const lifetime = (exp - iat) * 1000;
      [this.grant, this.isFailing, this.freshUntil] = [
        grant,
        false,
        lifetime > 0 ? Date.now() + lifetime : Infinity,
      ];
      if (lifetime > 0)
        this.renewal = setTimeout(() => this.renew(), Math.min((lifetime * 2) / 3, LONGEST_TIMER_MS));
      this.onGrant(grant);
    };
    const failed = (error: unknown): boolean => {
      if (!this.isFailing && !this.grant)
        this.onStall(new LiveliteError("unauthorized", `cannot fetch the grant: ${String(error)}`));
      return (this.isFailing = true);
    };
    this.fetching = new Fetching(() => fetchGrant(this.fetch), take, failed);
  }
}
