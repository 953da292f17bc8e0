"""One connection that comes back by itself, and the requests and streams that it carries."""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Protocol
from weakref import WeakSet

from .errors import Error, error_of
from .once import Attempt, unknown
from .retry import pause_after
from .values import Message

WRITES = ("execute", "migrate")
GREETING_ID = "0"
#: A longer request waits until the server has named its limit.
SHORT_REQUEST = 4096


class Transport(Protocol):
    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> str | bytes | None:
        """Gives nothing once the connection has broken."""

    async def close(self) -> None: ...


Dial = Callable[[], Awaitable[Transport]]


class Receiver(Protocol):
    """Whatever waits for messages under one id."""

    def request(self) -> Message:
        """What to send on a new connection."""

    def receive(self, message: Message) -> None: ...

    def interrupted(self) -> None:
        """The connection has broken."""

    def fail(self, error: Error) -> None: ...


class _Question:
    def __init__(self, link: "Link", request: Message) -> None:
        self._link, self._request = link, request
        self.answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.attempt = Attempt() if request["type"] in WRITES else None
        self.id = ""

    def request(self) -> Message:
        return self._request

    def receive(self, message: Message) -> None:
        self._link.leave(self.id)
        if not self.answer.done():
            self.answer.set_result(message)

    def interrupted(self) -> None:
        if self.attempt and self.attempt.sent_at is not None and (not self.attempt.memory or self._link.is_closed):
            self._link.leave(self.id)
            self.fail(unknown())

    def fail(self, error: Error) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


def _serialize(id: str, request: Message) -> bytes:
    try:
        fields = {name: value for name, value in request.items() if value is not None}
        return json.dumps(
            {"id": id, **fields}, ensure_ascii=False, check_circular=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError) as error:
        raise Error("bad_request", f"the request cannot be sent: {error}") from error


class Link:
    def __init__(self, dial: Dial, first: Transport) -> None:
        self._receivers: dict[str, Receiver] = {}
        self._ids = map(str, itertools.count(1))
        #: Those that may be waiting for something else than the link, and have to hear when it closes.
        self.waiting: WeakSet[Receiver] = WeakSet()
        #: The updates of a group that is not yet whole.
        self._group: list[Message] = []
        #: There is none while the connection is down.
        self._outbox: asyncio.Queue[bytes] | None = None
        #: A write or a long request waits here for the server's greeting, and so do the requests behind it.
        self._held: deque[tuple[str, bytes, bool]] = deque()
        self._greeting: Message | None = None
        #: The last greeting of any connection. The waiting writes are those of its user.
        self._last_greeting: Message | None = None
        self._transport = first
        #: Why it is reconnecting.
        self.reason: Error | None = None
        self._begin(first)
        self._task = asyncio.create_task(self._run(dial))
        self.is_closed = False

    def register(self, receiver: Receiver) -> str:
        if self.is_closed:
            raise Error("closed", "the client is closed")
        id = next(self._ids)
        request = receiver.request()
        message, self._receivers[id] = _serialize(id, request), receiver
        self._send(id, message, request["type"] in WRITES)
        return id

    def leave(self, id: str | None, *, unsubscribe: bool = False) -> None:
        if id and self._receivers.pop(id, None) and unsubscribe:
            self.send(id, {"type": "unsubscribe"})

    def send(self, id: str, request: Message) -> None:
        self._send(id, _serialize(id, request), request["type"] in WRITES)

    def _send(self, id: str, message: bytes, is_write: bool) -> None:
        if self._outbox:
            self._held.append((id, message, is_write))
            self._flush()

    def _flush(self) -> None:
        while self._outbox and self._held:
            id, message, is_write = self._held[0]
            if not self._greeting and (is_write or len(message) > SHORT_REQUEST):
                return
            self._held.popleft()
            try:
                most = (self._greeting or {}).get("request_bytes", len(message))
                if len(message) > most:  # The server might close the connection, each time.
                    raise Error("too_large", f"the request is larger than {most} bytes")
                if sendable := self._stamped(id, message) if is_write else message:
                    self._outbox.put_nowait(sendable)
            except Error as error:
                if receiver := self._receivers.pop(id, None):
                    receiver.fail(error)
                    self._outbox.put_nowait(_serialize(id, {"type": "unsubscribe"}))

    def _stamped(self, id: str, write: bytes) -> bytes | None:
        """The write with its id, unless it has been given up. It raises if the write cannot be sent."""
        question = self._receivers.get(id)
        if not (isinstance(question, _Question) and question.attempt and self._greeting):
            return None
        more = question.attempt.next(self._greeting)
        return write[:-1] + b"," + json.dumps(more).encode()[1:] if more else write

    async def ask(self, request: Message) -> Message:
        question = _Question(self, request)
        question.id = self.register(question)
        try:
            return await question.answer
        finally:
            self.leave(question.id)

    async def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        self._task.cancel()
        await asyncio.wait([self._task])
        self._interrupt()
        while self._receivers:
            self._receivers.popitem()[1].fail(Error("closed", "the client is closed"))
        for receiver in list(self.waiting):
            receiver.fail(Error("closed", "the client is closed"))
        await self._transport.close()

    def _begin(self, transport: Transport) -> None:
        self._transport, self._outbox, self.reason = transport, asyncio.Queue(), None
        self.send(GREETING_ID, {"type": "hello"})
        for id, receiver in list(self._receivers.items()):
            self.send(id, receiver.request())

    async def _run(self, dial: Dial) -> None:
        while True:
            self.reason = await self._converse(self._transport)
            self._interrupt()
            await asyncio.shield(self._transport.close())
            for failures in itertools.count(1):
                await pause_after(failures)
                try:
                    self._begin(await dial())
                    break
                except Error as error:
                    self.reason = error

    async def _converse(self, transport: Transport) -> Error:
        """Returns why the connection has ended."""
        sender = asyncio.create_task(self._send_all(transport))
        try:
            while text := await transport.receive():
                message = json.loads(text)
                if message["id"] is None:  # The server says why it closes the connection.
                    return error_of(message)
                self._receive(message)
        except (ValueError, LookupError, TypeError) as cause:
            # The rows would be wrong from here on. A new connection starts from what is known.
            return Error("internal", f"a message from the server cannot be applied: {cause!r}")
        finally:
            sender.cancel()
        return Error("closed", "the connection broke")

    async def _send_all(self, transport: Transport) -> None:
        while self._outbox:
            await transport.send(await self._outbox.get())

    def _greet(self, greeting: Message) -> None:
        if self._last_greeting and self._last_greeting.get("user") != greeting.get("user"):
            for id, question in list(self._receivers.items()):
                if isinstance(question, _Question) and question.attempt:
                    self._receivers.pop(id).fail(question.attempt.disowned())
        self._greeting = self._last_greeting = greeting
        self._flush()

    def _receive(self, message: Message) -> None:
        if message["id"] == GREETING_ID:
            return self._greet(message)
        if message.get("final"):
            if receiver := self._receivers.pop(message["id"], None):
                receiver.fail(error_of(message))
            return
        is_update = message["type"] in ("snapshot", "delta", "current", "error")
        if is_update and message.get("more"):
            return self._group.append(message)
        whole = [message]
        if is_update:
            whole, self._group = [*self._group, message], []
        for one in whole:
            if receiver := self._receivers.get(one["id"]):
                receiver.receive(one)

    def _interrupt(self) -> None:
        was_open, self._outbox, self._group = self._outbox is not None, None, []
        self._held.clear()
        self._greeting = None
        for receiver in list(self._receivers.values()) if was_open else ():
            receiver.interrupted()
