/** Live queries as React state. */

import {
  type ReactElement,
  type ReactNode,
  createContext,
  createElement,
  useContext,
  useMemo,
  useSyncExternalStore,
} from "react";

import type { Client } from "./index.js";
import { LOADING, type LiveState, type QuerySpec, textOf } from "./live.js";
import type { Row } from "./values.js";

const ClientContext = createContext<Client | undefined>(undefined);
const NOTHING = { state: LOADING, subscribe: () => () => {} };

/** Gives its client to every `useLiveQuery` below it. */
export function LiveliteProvider({
  client,
  children,
}: {
  client: Client;
  children?: ReactNode;
}): ReactElement {
  return createElement(ClientContext.Provider, { value: client }, children);
}

/** The query's `{ rows, status, error }`. The spec may be a new object at each render, or `null` for none yet. */
export function useLiveQuery<R = Row>(spec: QuerySpec | null): LiveState<R>;
export function useLiveQuery<R = Row>(client: Client, spec: QuerySpec | null): LiveState<R>;
export function useLiveQuery<R>(...given: [QuerySpec | null] | [Client, QuerySpec | null]): LiveState<R> {
  const provided = useContext(ClientContext);
  const [client, spec] = given.length === 2 ? given : [provided, given[0]];
  if (!client) throw new Error("useLiveQuery needs a client: pass one, or render inside a LiveliteProvider");
  // A store does nothing until it is subscribed to, so making one twice is harmless.
  const store = useMemo(() => (spec ? client.store<R>(spec) : NOTHING), [client, spec && textOf(spec)]);
  return useSyncExternalStore(
    store.subscribe,
    (): LiveState<R> => store.state,
    () => LOADING,
  );
}
