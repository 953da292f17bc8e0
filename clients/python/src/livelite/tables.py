"""A result's rows, and what a delta makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from .errors import Error
from .rows import Row, RowMaker, Rows
from .values import Message, decode

CHUNK = 512


@dataclass(frozen=True)
class Insert:
    at: int
    row: Row


@dataclass(frozen=True)
class Delete:
    at: int


@dataclass(frozen=True)
class Update:
    at: int
    row: Row


@dataclass(frozen=True)
class Move:
    """Remove the row at `at`, then insert it at `to`."""

    at: int
    to: int


@dataclass(frozen=True)
class Delta:
    """Its operations apply one after another, each to the list as it then stands."""

    ops: list[Insert | Delete | Update | Move]


#: Some neighbouring rows: with SQLite's values, and as the application gets them.
Chunk = tuple[list[Sequence[object]], list[Row]]


class Table:
    """The rows are held in chunks, so that an operation moves few of them, and a delta takes one pass."""

    def __init__(self, make: RowMaker, width: int, key: list[int] | None, rows: list[list[object]]) -> None:
        self.make, self._width, self._key, self._length = make, width, key or [], len(rows)
        self._chunks: list[Chunk] = []
        for start in range(0, len(rows) or 1, CHUNK):
            pairs = [self._pair(values) for values in rows[start : start + CHUNK]]
            self._chunks.append(([values for values, _ in pairs], [row for _, row in pairs]))
        #: The chunk of the last operation, and the position of its first row.
        self._place = self._start = 0
        #: The chunks that the present delta has copied, by the ids of their rows.
        self._copied: set[int] = set()

    def __len__(self) -> int:
        return self._length

    def rows(self) -> Rows:
        return Rows(chain.from_iterable(rows for _, rows in self._chunks), self.make.columns)

    def apply(self, ops: list[Message], *, is_wanted: bool) -> Delta | None:
        """A delta that does not fit raises one of Python's own exceptions, and leaves the rows as they were."""
        before, self._copied = (self._chunks.copy(), self._length), set()
        try:
            rows = list(map(self._operate, ops))
            self._chunks = [chunk for chunk in self._chunks if chunk[1]] or [([], [])]
            return Delta(list(map(_described, ops, rows))) if is_wanted else None
        except BaseException:
            self._chunks, self._length = before
            raise
        finally:
            self._place = self._start = 0

    def _pair(self, values: Sequence[object]) -> tuple[Sequence[object], Row]:
        if len(values) != self._width:
            raise ValueError("a row does not fit the columns")
        try:
            return self.make.both(values)
        except Exception as cause:  # An ORM's type may run the application's code.
            raise Error("bad_request", f"a row cannot be converted: {cause!r}") from cause

    def _open(self, at: int, length: int) -> tuple[list[Sequence[object]], list[Row], int]:
        """The chunk of a position below `length`, to be changed, and the place in that chunk."""
        if not 0 <= at < length:
            raise ValueError("a delta is about a place past the end")
        chunks, place, start = self._chunks, self._place, self._start
        while at < start:
            place -= 1
            start -= len(chunks[place][1])
        while at >= start + len(chunks[place][1]) and place < len(chunks) - 1:
            start += len(chunks[place][1])
            place += 1
        self._place, self._start = place, start
        values, rows = chunks[place]
        if id(rows) not in self._copied:
            values, rows = chunks[place] = values.copy(), rows.copy()
            self._copied.add(id(rows))
        return values, rows, at - start

    def _insert(self, at: int, new: Sequence[object], row: Row) -> None:
        values, rows, place = self._open(at, self._length + 1)
        values.insert(place, new)
        rows.insert(place, row)
        self._length += 1
        if len(rows) >= 2 * CHUNK:
            self._chunks.insert(self._place + 1, (values[CHUNK:], rows[CHUNK:]))
            del values[CHUNK:], rows[CHUNK:]

    def _operate(self, op: Message) -> Row:
        """Returns the row that the operation is about."""
        kind = op["op"]
        if kind == "insert":
            new, row = self._pair(op["row"])
            self._insert(op["at"], new, row)
            return row
        values, rows, place = self._open(op["from" if kind == "move" else "at"], self._length)
        for column, value in zip(self._key, op.get("key", ())):
            if (held := values[place][column]) != value and held != decode(value):
                raise ValueError("a delta is about a row that is not there")
        if kind == "update":
            values[place], rows[place] = self._pair(op.get("row") or _edited(values[place], op))
            return rows[place]
        self._length -= 1
        old, row = values.pop(place), rows.pop(place)
        if kind == "move":
            self._insert(op["to"], old, row)
        elif kind != "delete":
            raise ValueError("a delta has an unknown operation")
        return row


def _described(op: Message, row: Row) -> Insert | Delete | Update | Move:
    match op["op"]:
        case "insert":
            return Insert(op["at"], row)
        case "update":
            return Update(op["at"], row)
        case "delete":
            return Delete(op["at"])
    return Move(op["from"], op["to"])


def _edited(before: Sequence[object], op: Message) -> list[object]:
    values = list(before)
    for column, value in op.get("set", ()):
        values[column] = value
    for column, splices in op.get("splice", ()):
        text = bytearray(str(values[column]).encode())
        for start, removed, added in splices:
            text[start : start + removed] = added.encode()
        values[column] = text.decode()
    return values
