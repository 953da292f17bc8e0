/** Live queries as React state. */

import {
  type ReactElement,
  type ReactNode,
  createContext,
  createElement,
  useCallback,
  useContext,
  useEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore,
} from "react";

import type { Client, Status } from "./client.js";
import { LOADING, type LiveQuery, type LiveState } from "./live.js";
import { useSteadyGrant } from "./react/grants.js";
import { type NamedQuery, type Queries, type QuerySpec, type RowOf, textOf } from "./spec.js";
import type { Row } from "./values.js";

/** It is `null` outside any provider. */
const ClientContext = createContext<Client | undefined | null>(null);
const CONNECTING: Status = { state: "connecting", reason: undefined, pending: 0, refused: 0 };
const NOTHING = { state: LOADING, subscribe: () => () => {} };

export interface LiveOptions<R> {
  /** Shown until the first live rows come, and on the server: rows that you have fetched there. */
  initialRows?: readonly R[];
  /** While a changed query loads, go on showing the rows of the last. */
  keepPreviousRows?: boolean;
}

export interface InfiniteOptions<R> extends LiveOptions<R> {
  /** 50 by default. */
  pageSize?: number;
  /** In place of the provider's. */
  client?: Client;
}

export interface InfiniteState<R> extends LiveState<R> {
  readonly hasMore: boolean;
  /** Shows one more page. It does nothing while a page loads, or at the end. */
  readonly loadMore: () => void;
}

/** Gives its client to every `useLiveQuery` below it. */
export function LiveliteProvider({
  client,
  children,
}: {
  client: Client | undefined;
  children?: ReactNode;
}): ReactElement {
  return createElement(ClientContext.Provider, { value: client }, children);
}

/** The connection's `{ state, reason, pending, refused }`, to show that the page is offline and what it has yet to send. */
export function useStatus(own?: Client): Status {
  const provided = useContext(ClientContext);
  const client = own ?? provided;
  const subscribe = useCallback((changed: () => void) => client?.onStatus(changed) ?? (() => {}), [client]);
  return useSyncExternalStore(
    subscribe,
    () => client?.status ?? CONNECTING,
    () => CONNECTING,
  );
}

type Arguments<R> = [spec: QuerySpec<R> | null, options?: LiveOptions<R>];

/** The query's `{ rows, status, error }`. The spec may be a new object at each render, or `null` for none yet. */
export function useLiveQuery<N extends keyof Queries>(
  spec: NamedQuery<N> | null,
  options?: LiveOptions<RowOf<Queries, N>>,
): LiveState<RowOf<Queries, N>>;
export function useLiveQuery<N extends keyof Queries>(
  client: Client,
  spec: NamedQuery<N> | null,
  options?: LiveOptions<RowOf<Queries, N>>,
): LiveState<RowOf<Queries, N>>;
export function useLiveQuery<R = Row>(spec: QuerySpec<R> | null, options?: LiveOptions<R>): LiveState<R>;
export function useLiveQuery<R = Row>(
  client: Client,
  spec: QuerySpec<R> | null,
  options?: LiveOptions<R>,
): LiveState<R>;
export function useLiveQuery<R>(...given: Arguments<R> | [client: Client, ...Arguments<R>]): LiveState<R> {
  const [own, spec, options] = (given[0] && "store" in given[0] ? given : [undefined, ...given]) as [
    Client | undefined,
    ...Arguments<R>,
  ];
  return useRows(own, spec, options ?? {});
}

function useRows<R>(
  own: Client | undefined,
  given: QuerySpec<R> | null,
  { initialRows, keepPreviousRows }: LiveOptions<R>,
): LiveState<R> {
  const provided = useContext(ClientContext);
  const [client, spec] = [own ?? provided, useSteadyGrant(given)];
  // A server renders without a client, and so does a page until its provider has one.
  if (client === null && !initialRows && globalThis.document)
    throw new Error("useLiveQuery needs a client: pass one, or render inside a LiveliteProvider");
  const previous = useRef<LiveQuery<R> | undefined>(undefined);
  // A store does nothing until it is subscribed to, so making one twice is harmless.
  const store = useMemo(
    () => (spec && client ? client.store(spec, keepPreviousRows ? previous.current : undefined) : undefined),
    [client, spec && textOf(spec)],
  );
  const state = useSyncExternalStore(
    (store ?? NOTHING).subscribe,
    (): LiveState<R> => (store ?? NOTHING).state,
    () => LOADING,
  );
  const [hasRows, first] = [state.columns.length > 0, useRef(spec && textOf(spec)).current];
  useEffect(() => void (previous.current = store), [store]);
  const startsWith =
    !hasRows && (keepPreviousRows || first === (spec && textOf(spec))) ? initialRows : undefined;
  return useMemo(() => (startsWith ? { ...state, rows: startsWith } : state), [state, startsWith]);
}

/** A list that grows by pages, all of which stay live. `specFor` gives the query with this `LIMIT`, as a parameter. */
export function useInfiniteLiveQuery<N extends keyof Queries>(
  specFor: (limit: number) => NamedQuery<N> | null,
  options?: InfiniteOptions<RowOf<Queries, N>>,
): InfiniteState<RowOf<Queries, N>>;
export function useInfiniteLiveQuery<R = Row>(
  specFor: (limit: number) => QuerySpec<R> | null,
  options?: InfiniteOptions<R>,
): InfiniteState<R>;
export function useInfiniteLiveQuery<R>(
  specFor: (limit: number) => QuerySpec<R> | null,
  options: InfiniteOptions<R> = {},
): InfiniteState<R> {
  const { pageSize = 50, client } = options;
  // One row more than is shown tells whether there are more.
  const firstPage = specFor(pageSize + 1);
  const list =
    firstPage &&
    textOf(
      typeof firstPage.grant === "function" ? { ...firstPage, grant: firstPage.grantKey ?? "" } : firstPage,
    );
  const [grown, grow] = useState({ list, size: pageSize });
  if (grown.list !== list) grow({ list, size: pageSize });
  const size = grown.list === list ? grown.size : pageSize;
  const spec = specFor(size + 1);
  // A function that fetches a grant is a new query for each size.
  const state = useRows(
    client,
    typeof spec?.grant === "function" && !spec.sql
      ? { ...spec, label: `${spec.label ?? "list"} of ${size}` }
      : spec,
    {
      ...options,
      keepPreviousRows: options.keepPreviousRows || size > pageSize,
    },
  );
  const isGrowing = state.status === "loading" && size > pageSize;
  const shown = isGrowing ? size - pageSize : size;
  const [rows, hasMore] = [
    useMemo(() => state.rows.slice(0, shown), [state.rows, shown]),
    state.rows.length > shown,
  ];
  const canGrow = hasMore && state.status === "live";
  const loadMore = useCallback(
    () => (canGrow ? grow({ list, size: size + pageSize }) : undefined),
    [canGrow, list, size, pageSize],
  );
  return { ...state, rows, hasMore, loadMore };
}
