"""Live queries for asyncio.

async with livelite.aio.open("app.db") as live:
    async for rows in live.subscribe("SELECT * FROM tasks"):
        print(rows)
"""

import asyncio
import os
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .child import Child
from .device import Device, Following, StoredWrite
from .errors import Error
from .feed import Change, Feed
from .link import Dial, Link
from .results import Reader, Result, Snapshot
from .retry import Secret, fetch
from .rows import Rows
from .servers import Servers
from .statements import Query, Statement, Write, statement_for_each, statement_of
from .tables import Delta
from .values import Message, Params, decode

__all__ = ["Changes", "Client", "Deltas", "Executed", "Following", "Subscription", "connect", "open"]

#: In a fork, the parent's connections. Collecting one would have it say goodbye in the parent's name.
_inherited: list[object] = []


def open(
    path: str | os.PathLike[str],
    *,
    args: Sequence[str] = (),
    extensions: Sequence[str | os.PathLike[str]] = (),
    sync: str | None = None,
    token: Secret | None = None,
) -> "Client":
    """The engine on a file that exists, with `args` as more flags for `livelite serve`. Start it with `async with` or `await`.

    `extensions` are the paths of SQLite extensions to load. The engine is started again if it dies, and ends with this process.
    With `sync`, the file is a device's, which is created if it is missing, and syncs with that server as the user of `token`.
    """
    if (sync is None) != (token is None):
        raise Error("bad_request", "a device needs both sync and token")
    file = os.path.abspath(path)
    flags = [*(f"--extension={os.path.abspath(extension)}" for extension in extensions), *args]
    return Client(lambda: Child.start(file, [*flags, f"--sync={sync}"] if sync else flags), device_token=token)


def connect(urls: str | Sequence[str], *, token: Secret | None = None, write_url: str | None = None) -> "Client":
    """A client of the first of these servers that answers. Start it with `async with` or `await`, which raises if none does."""
    return Client(Servers(urls, token).dial, Servers(write_url, token).dial if write_url else None)


@dataclass(frozen=True)
class Executed:
    version: int
    changes: int
    last_insert_rowid: int
    #: What the last `RETURNING` gave.
    rows: Rows
    #: On a device, the write's id, for `outcome`.
    write: int | None = None

    @property
    def columns(self) -> list[str]:
        return self.rows.columns


class Client:
    """One connection for all subscriptions. While it reconnects, requests wait."""

    def __init__(self, dial: Dial, dial_writes: Dial | None = None, device_token: Secret | None = None) -> None:
        self._device_token = device_token
        self._device: Device | None = None
        self._dial, self._dial_writes = dial, dial_writes
        self._reads: Link | None = None
        self._writes: Link | None = None
        self._dialling = asyncio.Lock()
        self._process = os.getpid()

    async def __aenter__(self) -> "Client":
        self._notice_fork()
        async with self._dialling:
            if not self._reads:
                self._reads = Link(self._dial, await self._dial())
                self._device = Device(self._reads, self._device_token) if self._device_token else None
        if self._device:
            await self._device.begun()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, "Client"]:
        return self.__aenter__().__await__()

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
        options = {"filter": filter, "key": key, "window_ms": window_ms, "label": label}
        return self._subscribe(statement_of(query, params, name, grant), options, query)

    def _subscribe(self, statement: Statement, options: Message, query: Query | None) -> "Subscription":
        return Subscription(Result(self._link(), statement, options), query, statement.fields.get("name"))

    async def query(
        self,
        query: Query | None = None,
        params: Params | None = None,
        *,
        name: str | None = None,
        grant: Secret | None = None,
    ) -> Rows:
        """Runs a query once."""
        return await self._query(statement_of(query, params, name, grant))

    async def _query(self, statement: Statement) -> Rows:
        request = {"type": "query", **statement.fields, "grant": await fetch(statement.grant)}
        return _rows_of(await self._link().ask(request), statement)

    async def execute(
        self, query: Query | None = None, params: Params | None = None, *, name: str | None = None, sync: bool = False
    ) -> Executed:
        """Runs statements as one transaction. With `sync`, it returns only once the subscriptions show it.

        If the connection breaks first, the write is sent again where the server remembers writes, and happens once.
        Elsewhere it raises `outcome_unknown`.
        """
        return await self._execute(statement_of(query, params, name), sync)

    async def _execute(self, statement: Statement, sync: bool) -> Executed:
        done = await (await self._writer()).ask({"type": "execute", **statement.fields})
        if sync:
            await self.sync()
        return _executed(done, statement)

    async def execute_many(
        self, sql: str | None = None, each: Iterable[Params] = (), *, name: str | None = None, sync: bool = False
    ) -> Executed:
        """Runs a write once for each set of parameters, all or nothing. An error has the `index` of its set."""
        return await self._execute(statement_for_each(sql, each, name), sync)

    async def execute_all(self, writes: Iterable[Write], *, sync: bool = False) -> list[Executed]:
        """Runs several writes in order, all or nothing. An error has the `index` of the one that failed."""
        return await self._execute_all([write._statement() for write in writes], sync)

    async def _execute_all(self, statements: Sequence[Statement], sync: bool) -> list[Executed]:
        done = await (await self._writer()).ask({"type": "execute", "writes": [one.fields for one in statements]})
        if sync:
            await self.sync()
        return [_executed({**done, **result}, one) for result, one in zip(done["results"], statements)]

    async def migrate(self, script: str) -> None:
        """Runs a script as one transaction whose foreign keys are checked only at its end, as rebuilding a table needs.

        It returns once the subscriptions show the change.
        """
        await (await self._writer()).ask({"type": "migrate", "sql": script})
        await self.sync()

    async def sync(self, *, server: bool = False) -> None:
        """Returns once the subscriptions show every commit made before the call, by any process.

        On a device, `server` also waits for the server's rows, and for its answers to all writes.
        """
        await self._link().ask({"type": "sync", "server": server or None})

    def follow(self, name: str, params: Params | None = None) -> Following:
        """On a device, keeps a shape's rows in the file."""
        return Following(self._link(), statement_of(None, params, name).fields)

    async def pending_writes(self) -> list[StoredWrite]:
        """On a device, the writes that the server has not answered, in their order."""
        return [*map(StoredWrite._of, (await self._link().ask({"type": "pending"}))["writes"])]

    async def refused_writes(self) -> list[StoredWrite]:
        """On a device, the writes that the server has refused. Each stays until it is dismissed."""
        return [*map(StoredWrite._of, (await self._link().ask({"type": "pending"}))["refused"])]

    async def dismiss(self, write: int) -> bool:
        """On a device, forgets a refused write. Returns whether there was one with this id."""
        return bool((await self._link().ask({"type": "dismiss", "write": write}))["changes"])

    async def outcome(self, write: int) -> None:
        """On a device, returns once the server has run the write with this id, and raises the reason if it has refused."""
        await self._link().ask({"type": "outcome", "write": write})

    def changes(self, tables: Sequence[str] | None = None, *, after: int | None = None) -> "Changes":
        """Each changed row of these tables, or of all. `after` resumes tracked tables from a sequence number."""
        return Changes(Feed(self._link(), [tables] if isinstance(tables, str) else tables, after))

    async def close(self) -> None:
        """Ends every iteration. Closing twice is fine."""
        self._notice_fork()
        for link in filter(None, (self._reads, self._writes)):
            await link.close()

    @property
    def reason(self) -> Error | None:
        """Why the client is reconnecting, or `None` while it is connected. An expired token has the code `unauthorized`."""
        return self._link().reason or (self._device.reason if self._device else None)

    @property
    def progress(self) -> tuple[int, int] | None:
        """On a device, while a large download is under way, how many of how many rows have come."""
        return self._device.progress if self._device else None

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            _inherited.append((self._reads, self._writes))
            self._reads, self._writes, self._dialling, self._process = None, None, asyncio.Lock(), os.getpid()

    def _link(self) -> Link:
        self._notice_fork()
        if not self._reads:
            raise Error("closed", "the client has not started in this process: use `async with` or `await`")
        return self._reads

    async def _writer(self) -> Link:
        if not self._dial_writes or self._link().is_closed:
            return self._link()
        async with self._dialling:
            self._writes = self._writes or Link(self._dial_writes, await self._dial_writes())
        return self._writes


def _executed(done: Message, statement: Statement) -> Executed:
    return Executed(
        done["version"],
        done["changes"],
        decode(done["last_insert_rowid"]),
        _rows_of(done, statement),
        done.get("write"),
    )


def _rows_of(answer: Message, statement: Statement) -> Rows:
    make = statement.reader(answer.get("columns") or ())
    return Rows(map(make, answer.get("rows") or ()), make.columns)


def _close_when_dropped(handle: object, close: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()

    def dropped() -> None:
        with suppress(RuntimeError):  # The loop has ended.
            loop.call_soon_threadsafe(close)

    weakref.finalize(handle, dropped)


class Subscription:
    """Iterating gives all the rows, at once and then after each change. A slow loop gets the latest rows, not a backlog.

    It ends with `close`, an `async with` block, or the last reference to it.
    """

    def __init__(self, result: Result, query: Query | None, name: str | None) -> None:
        self._result, self._query, self._name = result, query, name
        self._reader = Reader(wants_deltas=False)
        result.readers.add(self._reader)
        _close_when_dropped(self, result.close)

    @property
    def rows(self) -> Rows:
        """The latest rows, or none before the first have come. It raises if the query has failed or stalled."""
        if self._result.error and self._result.error.code != "closed":
            raise self._result.error
        return self._result.rows()

    @property
    def columns(self) -> list[str]:
        """The names of the latest rows' columns."""
        return self._result.columns()

    def __aiter__(self) -> "Subscription":
        return self

    async def __anext__(self) -> Rows:
        snapshot = await self._result.next(self._reader)
        if not isinstance(snapshot, Snapshot):
            raise StopAsyncIteration
        return snapshot.rows

    def deltas(self) -> "Deltas":
        """A `Snapshot`, then a `Delta` for each change. A loop that falls far behind gets a new `Snapshot`."""
        return Deltas(self)

    async def rebind(self, params: Params | Query) -> None:
        """Takes new parameters, or a new query, and returns once the rows are theirs.

        If the SQL is the same, only the difference is sent.
        """
        await self._rebind(*self._rebound(params))

    async def _again(self, client: Client) -> "Subscription":
        """The same subscription for a fork, with its rows."""
        again = client._subscribe(self._result.statement, self._result.options, self._query)
        if self._result.error and self._result.error.final:
            again.close()
        await client.sync()
        return again

    def _rebound(self, params: Params | Query) -> tuple[Statement, Query | None]:
        if isinstance(params, list | tuple | dict):
            return statement_of(self._query, params, self._name), self._query
        query: Any = params
        return statement_of(query, None), query

    async def _rebind(self, statement: Statement, query: Query | None) -> None:
        await self._result.rebind(statement)
        self._query, self._name = query, statement.fields.get("name")
        self._reader.note(None, 0)

    def close(self) -> None:
        self._result.close()

    async def __aenter__(self) -> "Subscription":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class Deltas:
    """A subscription's changes, by position."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription, self._reader = subscription, Reader(wants_deltas=True)
        subscription._result.readers.add(self._reader)

    def __aiter__(self) -> "Deltas":
        return self

    async def __anext__(self) -> Snapshot | Delta:
        if update := await self._subscription._result.next(self._reader):
            return update
        raise StopAsyncIteration


class Changes:
    """The change feed. Once `async with` has been entered, no later commit is missed.

    Across a reconnection it resumes if all its tables are tracked, and otherwise raises `history_lost`.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        _close_when_dropped(self, feed.close)

    def __aiter__(self) -> "Changes":
        return self

    async def __anext__(self) -> Change:
        if change := await self._feed.next():
            return change
        raise StopAsyncIteration

    def close(self) -> None:
        self._feed.close()

    async def __aenter__(self) -> "Changes":
        await self._feed.begun()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
