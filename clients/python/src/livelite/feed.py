"""The change feed. It runs on the client's event loop."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .errors import Error
from .link import Link
from .values import Message, decode

#: With this many changes unread, the feed stops until they have been read.
BACKLOG = 100_000


@dataclass(frozen=True)
class Change:
    seq: int
    time: str
    table: str
    op: Literal["insert", "update", "delete", "schema"]
    before: dict[str, Any] | None
    after: dict[str, Any] | None


def _row(fields: Message | None) -> dict[str, Any] | None:
    return fields and {name: decode(value) for name, value in fields.items()}


class Feed:
    def __init__(self, link: Link, tables: Sequence[str] | None, after: int | None) -> None:
        self._link, self._tables = link, tables
        #: Once the server has confirmed the feed, this is set only if it can be resumed.
        self._after = after
        self._has_begun = self._is_closed = False
        self._unread: deque[Change] = deque()
        self._error: Error | None = None
        self._woken = asyncio.Event()
        self._id: str | None = link.register(self)

    async def begun(self) -> None:
        while not self._has_begun:
            await self._wait()

    async def next(self) -> Change | None:
        """Gives nothing once the feed or its client is closed."""
        while not self._unread:
            if self._is_closed or self._link.is_closed:
                return None
            if not self._id and not self._error:
                self._id = self._link.register(self)
            await self._wait()
        return self._unread.popleft()

    async def _wait(self) -> None:
        if self._error:
            raise self._error
        self._woken.clear()
        await self._woken.wait()

    def close(self) -> None:
        self._is_closed = True
        self._unread.clear()
        self._leave()
        self.fail(Error("closed", "the feed is closed"))

    def request(self) -> Message:
        return {"type": "changes", "tables": self._tables, "after": self._after}

    def receive(self, message: Message) -> None:
        if message["type"] == "listening":
            self._has_begun = True
            self._after = message["seq"] if self._after is None else self._after
        elif message["type"] == "change":
            self._after = None if self._after is None else message["seq"]
            rows = _row(message.get("before")), _row(message.get("after"))
            self._unread.append(Change(message["seq"], message["time"], message["table"], message["op"], *rows))
            if len(self._unread) >= BACKLOG:
                self._leave()
                self._check_resumable(f"{BACKLOG} changes are unread")
        self._woken.set()

    def interrupted(self) -> None:
        self._check_resumable("the connection broke")

    def fail(self, error: Error) -> None:
        self._error = error
        self._woken.set()

    def _leave(self) -> None:
        self._link.leave(self._id, unsubscribe=True)
        self._id = None

    def _check_resumable(self, why: str) -> None:
        if self._has_begun and self._after is None:
            self._leave()
            self.fail(Error("history_lost", f"{why}, and not all of the feed's tables are tracked"))
