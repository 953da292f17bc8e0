"""Sending a write again, where the server makes sure that it happens once."""

import secrets
import time

from .errors import Error
from .values import Message

#: A repeat takes some time to arrive, so only this part of the server's memory is counted on.
MEMORY_SHARE = 0.9


def unknown() -> Error:
    return Error("outcome_unknown", "the connection broke before the write was answered: it may have happened")


class Attempt:
    """How far a write has come."""

    def __init__(self) -> None:
        self._id = secrets.token_hex(16)
        #: By the wall clock, which goes on while the machine sleeps.
        self.sent_at: float | None = None
        #: For how many seconds the server that first got the write remembers it.
        self.memory = 0.0

    def disowned(self) -> Error:
        """Why the write is given up when the token has become another user's."""
        why = "the write was made by another user than the token now names"
        return Error("unauthorized", why) if self.sent_at is None else unknown()

    def next(self, greeting: Message) -> Message:
        """The fields to add to a write that is sent now. It raises if the write cannot be sent."""
        memory = greeting.get("remember_ms", 0) / 1000 * MEMORY_SHARE
        if self.sent_at is None:
            self.sent_at, self.memory = time.time(), memory
            return {"write_id": self._id} if memory else {}
        age = max(time.time() - self.sent_at, 0)
        if age >= min(memory, self.memory):
            raise unknown()
        return {"write_id": self._id, "age_ms": int(age * 1000)}
