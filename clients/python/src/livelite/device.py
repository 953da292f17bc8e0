"""What a client adds when its engine has a device's file: the login, the state of the sync, and the shapes that it follows."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from .errors import Error
from .link import Link
from .retry import Secret, fetch, pause_after
from .values import Message

#: Starting waits so many seconds for a token, which says whether the file is this user's.
TOKEN_SECONDS = 1.0


@dataclass(frozen=True)
class StoredWrite:
    """A write on a device that is pending, or with an `error`, that the server has refused."""

    id: int
    #: The fields of its request: `name` and `params`, or `writes`.
    write: Message
    error: Error | None

    @classmethod
    def _of(cls, listed: Message) -> "StoredWrite":
        write = {name: value for name, value in listed.items() if name not in ("id", "code", "message")}
        return cls(listed["id"], write, Error(listed["code"], listed["message"]) if "code" in listed else None)


@dataclass(frozen=True)
class _Standing:
    """A request that is made on each connection, and may have many answers."""

    request: Callable[[], Message]
    receive: Callable[[Message], None]
    fail: Callable[[Error], None]

    def interrupted(self) -> None:
        pass


class Device:
    """Gives the engine a token, and a fresh one whenever the server refuses the last."""

    def __init__(self, link: Link, source: Secret) -> None:
        self._link, self._source = link, source
        self._token: str | None = None
        self._status: Message = {}
        self._failure: Error | None = None
        self._refused_tokens = 0
        self._is_refused = asyncio.Event()
        link.register(_Standing(self._login, lambda _: None, self._fail))
        link.register(_Standing(lambda: {"type": "status"}, self._hear, self._stop))
        self._first_try: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._keep_logged_in())

    async def begun(self) -> None:
        """It raises if the file is another user's."""
        await asyncio.wait([self._first_try], timeout=TOKEN_SECONDS if callable(self._source) else None)
        if self._failure and self._failure.code == "forbidden":
            raise self._failure

    @property
    def reason(self) -> Error | None:
        why = self._status.get("reason")
        return self._failure or (Error(why["code"], why["message"]) if why else None)

    @property
    def progress(self) -> tuple[int, int] | None:
        progress = self._status.get("progress")
        return (progress["done"], progress["total"]) if progress else None

    def _login(self) -> Message:
        return {"type": "login", "token": self._token}

    def _fail(self, error: Error) -> None:
        self._failure = self._failure or error

    def _stop(self, _: Error) -> None:
        self._task.cancel()

    def _hear(self, status: Message) -> None:
        self._status = status
        if status["online"]:
            self._refused_tokens = 0
        if (status["reason"] or {}).get("code") == "unauthorized":
            self._is_refused.set()

    async def _keep_logged_in(self) -> None:
        while True:
            try:
                self._token = await fetch(self._source)
                self._is_refused.clear()
                await self._link.ask(self._login())
                self._failure = None
            except Exception as cause:
                self._failure = (
                    cause if isinstance(cause, Error) else Error("closed", f"cannot fetch the token: {cause}")
                )
                self._is_refused.set()
            if not self._first_try.done():
                self._first_try.set_result(None)
            if self._failure and self._failure.code == "forbidden":  # Another user must not see the file's rows.
                return await asyncio.shield(self._link.close())
            await (self._is_refused if callable(self._source) else asyncio.Event()).wait()
            self._refused_tokens += 1
            await pause_after(self._refused_tokens)


class Following:
    """A shape that the device follows."""

    def __init__(self, link: Link, fields: Message) -> None:
        self._link, self._request = link, {"type": "follow", **fields}
        #: Why the server has ended the shape, if it has.
        self.error: Error | None = None
        self._is_loaded, self._is_over = asyncio.Event(), asyncio.Event()
        self._is_leaving = False
        self._id = link.register(_Standing(self._follow, self._receive, self._fail))

    async def ready(self) -> None:
        """Returns once the subscriptions show the shape's rows: at once if the file had them. It raises if the shape has ended."""
        await self._is_loaded.wait()
        if self.error:
            raise self.error

    async def unfollow(self) -> None:
        """Leaves the shape. With its last follower, its rows leave the device. Closing the client keeps them."""
        if not (self._is_leaving or self._is_over.is_set()):
            self._is_leaving = True
            self._leave()
        await self._is_over.wait()

    def _leave(self) -> None:
        self._link.send(self._id, {"type": "unfollow"})

    def _follow(self) -> Message:
        if self._is_leaving:  # On a new connection, only a follower can leave.
            asyncio.get_running_loop().call_soon(self._leave)
        return self._request

    def _receive(self, message: Message) -> None:
        self._is_loaded.set()
        if message["type"] == "unfollowed":
            self._link.leave(self._id)
            self._fail(Error("closed", "the shape has been left"))

    def _fail(self, error: Error) -> None:
        self.error = error
        self._is_loaded.set()
        self._is_over.set()
