"""The rows of one subscription, kept current. It runs on the client's event loop."""

import asyncio
from collections import deque
from dataclasses import dataclass
from weakref import WeakSet

from .errors import Error
from .grants import lifetime_of
from .link import Link
from .retry import fetch, pause_after
from .rows import RowMaker, Rows
from .statements import Statement
from .tables import Delta, Table
from .values import Message

#: A reader of deltas that is behind by this many operations, and by more than there are rows, gets a snapshot.
BACKLOG = 1000


@dataclass(frozen=True)
class Snapshot:
    """It replaces all the rows."""

    rows: Rows


class Reader:
    """What one iterator has yet to be told."""

    def __init__(self, *, wants_deltas: bool) -> None:
        self.wants_deltas = wants_deltas
        self.needs_snapshot = True
        self.deltas: deque[Delta] = deque()
        self.backlog = 0
        self.told: Error | None = None
        self.woken = asyncio.Event()

    def note(self, delta: Delta | None, rows: int) -> None:
        if delta and self.wants_deltas and not self.needs_snapshot and self.backlog < max(BACKLOG, rows):
            self.deltas.append(delta)
            self.backlog += len(delta.ops)
        else:
            self.needs_snapshot, self.backlog = True, 0
            self.deltas.clear()
        self.woken.set()


class Result:
    def __init__(self, link: Link, statement: Statement, options: Message) -> None:
        self._link, self.statement, self.options = link, statement, options
        self._id: str | None = None
        self._hash: str | None = None
        self._grant: str | None = None
        self._is_grant_accepted = False
        self._renewal: asyncio.Task[None] | None = None
        #: Why new parameters were turned down.
        self._refusal: Error | None = None
        #: How many requests to rebind have been made since it has subscribed. Each update says how many it follows.
        self._rebinds = 0
        self._is_rebinding = False
        #: How many calls of `rebind` are under way. The old parameters' rows are not shown before a refusal has been raised.
        self._rebind_calls = 0
        self._columns: list[str] = []
        self._table = Table(statement.reader(()), 0, None, [])
        self.readers: WeakSet[Reader] = WeakSet()
        self.error: Error | None = None
        if statement.grant and not link.is_closed:
            self._renew()
        else:
            self._subscribe()

    def rows(self) -> Rows:
        return self._table.rows()

    def columns(self) -> list[str]:
        return list(self._table.make.columns)

    async def next(self, reader: Reader) -> Snapshot | Delta | None:
        """Gives nothing once the subscription or its client is closed."""
        while True:
            if (
                self.error
                and self.error.final
                and self.error.code == "closed"
                and (self._link.is_closed or not self._id)
            ):
                return None
            if self.error and (self.error.final or self.error is not reader.told):
                reader.told = self.error
                raise self.error
            is_current = not (self.error or self._is_rebinding or (self._refusal and self._rebind_calls))
            if is_current and self._hash and reader.needs_snapshot:
                reader.needs_snapshot = False
                return Snapshot(self.rows())
            if is_current and reader.deltas:
                reader.backlog -= len(reader.deltas[0].ops)
                return reader.deltas.popleft()
            reader.woken.clear()
            await reader.woken.wait()

    async def rebind(self, statement: Statement) -> None:
        if self.error and self.error.final:
            raise self.error
        if self.statement.grant or not self._id:
            raise Error("forbidden", "a grant's parameters cannot be changed")
        before, self.statement, self._refusal = self.statement, statement, None
        if statement.fields["sql"] == before.fields["sql"]:
            self._rebinds, self._is_rebinding = self._rebinds + 1, True
            self._link.send(self._id, {"type": "rebind", "params": statement.fields["params"]})
        else:
            self._hash = None
            self._subscribe()
        self._rebind_calls += 1
        try:
            await self._link.ask({"type": "sync"})
        finally:
            self._rebind_calls -= 1
            self._wake()
        if refusal := self._refusal:
            self.statement = before
            raise refusal
        if self.error:
            raise self.error

    def close(self) -> None:
        self._link.leave(self._id, unsubscribe=True)
        self._id = None
        self._end(Error("closed", "the subscription is closed"))

    def request(self) -> Message:
        self._rebinds = 0
        return {
            "type": "subscribe",
            **self.statement.fields,
            **self.options,
            "grant": self._grant,
            "since": self._hash,
            "splices": True,
        }

    def receive(self, message: Message) -> None:
        self._is_grant_accepted = True
        self._is_rebinding = message.get("rebinds", 0) != self._rebinds
        if message.get("refused"):
            self._refusal = None if self._is_rebinding else Error(message["code"], message["message"])
        elif message["type"] == "error":
            self.error, self._hash = Error(message["code"], message["message"], final=False), None
            self._tell(None)
        elif message["type"] != "current":
            self._hash = None  # Should the update not fit, the next connection brings a snapshot.
            try:
                delta = self._apply(message)
            except Error as error:
                self._link.leave(self._id, unsubscribe=True)
                return self._end(error)
            self.error, self._hash = None, message["hash"]
            if delta is None or delta.ops:
                self._tell(delta)
        self._wake()

    def interrupted(self) -> None:
        pass

    def fail(self, error: Error) -> None:
        # A grant can expire while the machine sleeps, or the connection is down.
        if error.code == "unauthorized" and callable(self.statement.grant) and self._is_grant_accepted:
            self._grant = None
            self._renew()
        else:
            self._end(error)

    def _end(self, error: Error) -> None:
        self.error = error
        if self._renewal:
            self._renewal.cancel()
        self._tell(None)

    def _wake(self) -> None:
        for reader in self.readers:
            reader.woken.set()

    def _tell(self, delta: Delta | None) -> None:
        for reader in self.readers:
            reader.note(delta, len(self._table))

    def _subscribe(self) -> None:
        """Subscribes, in place of any earlier subscription. The server sends no rows if those held are current."""
        self._link.leave(self._id, unsubscribe=True)
        self._id = self._link.register(self)

    def _renew(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        self._renewal = asyncio.create_task(self._keep_granted())
        self._link.waiting.add(self)

    async def _keep_granted(self) -> None:
        """Fetches the grant, and does so again when two thirds of its time have passed."""
        failures = 0
        while True:
            try:
                grant = await fetch(self.statement.grant)
                if callable(self.statement.grant) and lifetime_of(grant or "") is None:
                    raise ValueError("what the function has given is no grant")
            except Exception as cause:
                if not self._grant and not self.error:  # An old one may last until the next try.
                    self.error, self._hash = (
                        Error("unauthorized", f"cannot fetch the grant: {cause}", final=False),
                        None,
                    )
                    self._tell(None)
                await pause_after(failures := failures + 1)
                continue
            self._grant, failures = grant, 0
            if self._link.is_closed:
                return
            self._is_grant_accepted = False
            self._subscribe()
            lifetime = lifetime_of(self._grant or "") if callable(self.statement.grant) else None
            if lifetime is None or lifetime <= 0:
                return
            await asyncio.sleep(lifetime * 2 / 3)

    def _apply(self, message: Message) -> Delta | None:
        """An update that does not fit raises one of Python's own exceptions, and leaves the rows as they were."""
        if message["type"] == "delta":
            is_wanted = not message["ops"] or any(reader.wants_deltas for reader in self.readers)
            return self._table.apply(message["ops"], is_wanted=is_wanted)
        is_positional = self.statement.grant and self.statement.reader is not RowMaker
        if is_positional and self._columns not in ([], message["columns"]):
            raise Error("bad_request", "the renewed grant has other columns than the query beside it")
        self._columns = message["columns"]
        self._table = Table(self.statement.reader(self._columns), len(self._columns), message["key"], message["rows"])
        return None
