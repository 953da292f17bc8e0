"""The client for plain code: `aio`'s, on a thread of its own. Any thread may call it.

A fork gets its own engine or connection when it first uses the client, and its subscriptions carry on there.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any, Generic, TypeVar

from . import aio
from .device import StoredWrite
from .errors import Error
from .feed import Change
from .loop import Loop
from .results import Snapshot
from .retry import Secret
from .rows import Rows
from .statements import Query, Write, statement_for_each, statement_of
from .tables import Delta
from .values import Params

T = TypeVar("T")
Inner = TypeVar("Inner", bound=AsyncIterator[Any])
_Self = TypeVar("_Self")


def open(
    path: str | os.PathLike[str],
    *,
    args: Sequence[str] = (),
    extensions: Sequence[str | os.PathLike[str]] = (),
    sync: str | None = None,
    token: Secret | None = None,
) -> "Client":
    """Starts the engine on a file that exists, with `args` as more flags for `livelite serve`.

    `extensions` are the paths of SQLite extensions to load. The engine is started again if it dies, and ends with this process.
    With `sync`, the file is a device's, which is created if it is missing, and syncs with that server as the user of `token`.
    """
    return Client(aio.open(path, args=args, extensions=extensions, sync=sync, token=token))


def connect(urls: str | Sequence[str], *, token: Secret | None = None, write_url: str | None = None) -> "Client":
    """Connects to the first of these servers that answers, and raises if none does. `token` may be a function, which each attempt calls."""
    return Client(aio.connect(urls, token=token, write_url=write_url))


class Client:
    """One connection for all subscriptions. While it reconnects, requests wait."""

    def __init__(self, inner: aio.Client) -> None:
        self._inner, self._loop = inner, Loop(inner.__aenter__)
        try:
            self._loop.call(inner._link)
        except BaseException:
            self.close()
            raise

    # An ORM's query is compiled on the caller's thread, whose settings, such as Django's time zone, it depends on.
    def subscribe(
        self,
        query: Query | None = None,
        params: Params | None = None,
        *,
        name: str | None = None,
        grant: Secret | None = None,
        filter: str | None = None,
        key: Sequence[str] | None = None,
        window_ms: int | None = None,
        label: str | None = None,
    ) -> "Subscription":
        """Keeps a query live: SQL, a SQLAlchemy `select`, a Django queryset, a server's query by `name`, or a `grant`.

        `filter` is an SQL expression on the result's columns, `key` names columns that you know to be unique,
        and `window_ms` gathers changes for that long.
        """
        statement = statement_of(query, params, name, grant)
        options = {"filter": filter, "key": key, "window_ms": window_ms, "label": label}
        return Subscription(
            self._loop, self._inner, self._loop.call(lambda: self._inner._subscribe(statement, options, query))
        )

    def query(
        self,
        query: Query | None = None,
        params: Params | None = None,
        *,
        name: str | None = None,
        grant: Secret | None = None,
    ) -> Rows:
        """Runs a query once."""
        return self._loop.run(self._inner._query(statement_of(query, params, name, grant)))

    def execute(
        self, query: Query | None = None, params: Params | None = None, *, name: str | None = None, sync: bool = False
    ) -> aio.Executed:
        """Runs statements as one transaction. With `sync`, it returns only once the subscriptions show it.

        If the connection breaks first, the write is sent again where the server remembers writes, and happens once.
        Elsewhere it raises `outcome_unknown`.
        """
        return self._loop.run(self._inner._execute(statement_of(query, params, name), sync))

    def execute_many(
        self, sql: str | None = None, each: Iterable[Params] = (), *, name: str | None = None, sync: bool = False
    ) -> aio.Executed:
        """Runs a write once for each set of parameters, all or nothing. An error has the `index` of its set."""
        return self._loop.run(self._inner._execute(statement_for_each(sql, each, name), sync))

    def execute_all(self, writes: Iterable[Write], *, sync: bool = False) -> list[aio.Executed]:
        """Runs several writes in order, all or nothing. An error has the `index` of the one that failed."""
        return self._loop.run(self._inner._execute_all([write._statement() for write in writes], sync))

    def migrate(self, script: str) -> None:
        """Runs a script as one transaction whose foreign keys are checked only at its end, as rebuilding a table needs."""
        self._loop.run(self._inner.migrate(script))

    def sync(self, *, server: bool = False) -> None:
        """Returns once the subscriptions show every commit made before the call, by any process.

        On a device, `server` also waits for the server's rows, and for its answers to all writes.
        """
        self._loop.run(self._inner.sync(server=server))

    def follow(self, name: str, params: Params | None = None) -> "Following":
        """On a device, keeps a shape's rows in the file."""
        return Following(self._loop, self._loop.call(lambda: self._inner.follow(name, params)))

    def pending_writes(self) -> list[StoredWrite]:
        """On a device, the writes that the server has not answered, in their order."""
        return self._loop.run(self._inner.pending_writes())

    def refused_writes(self) -> list[StoredWrite]:
        """On a device, the writes that the server has refused. Each stays until it is dismissed."""
        return self._loop.run(self._inner.refused_writes())

    def dismiss(self, write: int) -> bool:
        """On a device, forgets a refused write. Returns whether there was one with this id."""
        return self._loop.run(self._inner.dismiss(write))

    def outcome(self, write: int) -> None:
        """On a device, returns once the server has run the write with this id, and raises the reason if it has refused."""
        self._loop.run(self._inner.outcome(write))

    @property
    def progress(self) -> tuple[int, int] | None:
        """On a device, while a large download is under way, how many of how many rows have come."""
        return self._loop.call(lambda: self._inner.progress)

    def changes(self, tables: Sequence[str] | None = None, *, after: int | None = None) -> "Changes":
        """Each changed row of these tables, or of all, from now on. `after` resumes tracked tables from a sequence number."""
        changes = self._loop.call(lambda: self._inner.changes(tables, after=after))
        return Changes(self._loop, self._loop.run(changes.__aenter__()))

    @property
    def reason(self) -> Error | None:
        """Why the client is reconnecting, or `None` while it is connected. An expired token has the code `unauthorized`."""
        return self._loop.call(lambda: self._inner.reason)

    def close(self) -> None:
        """Ends every iteration. Closing twice is fine."""
        self._loop.stop(self._inner.close())

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Following:
    """A shape that the device follows."""

    def __init__(self, loop: Loop, inner: aio.Following) -> None:
        self._loop, self._inner = loop, inner

    @property
    def error(self) -> Error | None:
        """Why the shape has ended, if it has."""
        return self._inner.error

    def ready(self) -> None:
        """Returns once the subscriptions show the shape's rows: at once if the file had them. It raises if the shape has ended."""
        self._loop.run(self._inner.ready())

    def unfollow(self) -> None:
        """Leaves the shape. With its last follower, its rows leave the device. Closing the client keeps them."""
        self._loop.run(self._inner.unfollow())


class _Stream(Generic[T, Inner]):
    def __init__(self, loop: Loop, inner: Inner) -> None:
        self._loop, self._by_process = loop, {os.getpid(): inner}

    @property
    def _inner(self) -> Inner:
        if os.getpid() not in self._by_process:
            self._by_process.setdefault(os.getpid(), self._again([*self._by_process.values()][-1]))
        return self._by_process[os.getpid()]

    def _again(self, parents: Inner) -> Inner:
        """Takes the place of the parent's stream in a fork."""
        raise Error("history_lost", "the feed is the parent process's: call changes() again after a fork")

    def __iter__(self) -> "_Stream[T, Inner]":
        return self

    def __next__(self) -> T:
        return self.next()

    def next(self, timeout: float | None = None) -> T:
        """As the built-in `next`, but raises `TimeoutError` if nothing comes in so many seconds."""

        async def take() -> T | None:
            return await anext(items, None)

        async def wait() -> T | None:
            await asyncio.wait([taking := asyncio.create_task(take())], timeout=timeout)
            if taking.cancel():
                raise futures.TimeoutError
            return taking.result()

        try:
            items: AsyncIterator[T] = self._inner
            item = self._loop.run(take() if timeout is None else wait())
        except futures.TimeoutError:
            raise TimeoutError(f"nothing came in {timeout} s") from None
        except Error:
            if not self._loop.is_stopped:
                raise
            item = None
        if item is None:
            raise StopIteration
        return item


Closable = TypeVar("Closable", aio.Subscription, aio.Changes)


class _ClosableStream(_Stream[T, Closable]):
    def close(self) -> None:
        with suppress(Error):
            self._loop.call(self._inner.close)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Deltas(_Stream[Snapshot | Delta, aio.Deltas]):
    """A subscription's changes, by position."""

    def __init__(self, subscription: "Subscription") -> None:
        self._subscription = subscription
        super().__init__(subscription._loop, self._again())

    def _again(self, parents: aio.Deltas | None = None) -> aio.Deltas:
        return self._subscription._loop.call(self._subscription._inner.deltas)


class Subscription(_ClosableStream[Rows, aio.Subscription]):
    """Iterating gives all the rows, at once and then after each change. A slow loop gets the latest rows, not a backlog.

    It ends with `close`, a `with` block, or the last reference to it.
    """

    def __init__(self, loop: Loop, client: aio.Client, inner: aio.Subscription) -> None:
        super().__init__(loop, inner)
        self._client = client

    def _again(self, parents: aio.Subscription) -> aio.Subscription:
        return self._loop.run(parents._again(self._client))

    @property
    def rows(self) -> Rows:
        """The latest rows, or none before the first have come. It raises if the query has failed or stalled."""
        inner = self._inner
        return self._loop.call(lambda: inner.rows)

    @property
    def columns(self) -> list[str]:
        """The names of the latest rows' columns."""
        inner = self._inner
        return self._loop.call(lambda: inner.columns)

    def deltas(self) -> Deltas:
        """A `Snapshot`, then a `Delta` for each change. A loop that falls far behind gets a new `Snapshot`."""
        return Deltas(self)

    def rebind(self, params: Params | Query) -> None:
        """Takes new parameters, or a new query, and returns once the rows are theirs.

        If the SQL is the same, only the difference is sent.
        """
        self._loop.run(self._inner._rebind(*self._inner._rebound(params)))


class Changes(_ClosableStream[Change, aio.Changes]):
    """The change feed. Across a reconnection it resumes if all its tables are tracked, and otherwise raises `history_lost`."""
