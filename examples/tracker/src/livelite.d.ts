// Written by `livelite types`. Run that again after a change to the config or the schema.
import type * as livelite from "livelite";

declare module "livelite" {
  interface Queries {
  }
  interface Writes {
    close: {
      params: { id: number | bigint };
      row: Record<string, never>;
    };
    comment: {
      params: { body: string; id: string; issue: number | bigint };
      row: Record<string, never>;
    };
    open: {
      params: { is_private?: boolean | null; title: string };
      row: { id: number };
    };
  }
}
