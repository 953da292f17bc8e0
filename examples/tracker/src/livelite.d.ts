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
      params: { body: string; id: string; issue: number | bigint; written: number | bigint };
      row: Record<string, never>;
    };
    open: {
      params: { id: number | bigint; is_private: boolean; opened: number | bigint; title: string };
      row: Record<string, never>;
    };
  }
  interface Shapes {
    comments: {
      params: Record<string, never>;
      row: { id: string | null; issue: number; author: string; body: string; written: number };
    };
    issues: {
      params: Record<string, never>;
      row: { id: number; title: string; author: string; is_private: number; is_closed: number; opened: number };
    };
  }
  interface Tables {
    comments: { id: string; issue: number; author: string; body: string; written: number };
    issues: { id: number; title: string; author: string; is_private: number; is_closed: number; opened: number };
  }
}
