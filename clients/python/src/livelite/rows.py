"""The rows of a result."""

import sys
from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex

from .values import decode


class Row(tuple[Any, ...]):
    """A tuple that is also read by column name: `row[0]`, `row["title"]`, `row.title` or `dict(row)`.

    Of two columns with one name, the name gives the first.
    """

    __slots__ = ()
    _columns: ClassVar[tuple[str, ...]] = ()

    def keys(self) -> list[str]:
        """The columns' names."""
        return list(dict.fromkeys(self._columns))

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        raise KeyError(key)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={self[name]!r}' for name in dict.fromkeys(self._columns))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._columns, tuple(self))


@lru_cache(maxsize=1024)
def _class_of(columns: tuple[str, ...]) -> type[Row]:
    """The names are in the class, so that a row is no larger than a tuple."""
    # A named tuple's getters work on any tuple, and are the quickest way to an item. No column's name has a NUL.
    model = namedtuple("model", [f"at{place}" for place in range(len(columns))])  # type: ignore[misc]
    getters: dict[str, object] = {}
    getter_of: dict[object, str] = {}
    for place, name in reversed(list(enumerate(columns))):
        getter = getter_of[name] = getter_of[place] = getter_of[place - len(columns)] = sys.intern(f"\0{place}")
        getters[getter] = getattr(model, f"at{place}")
        # A column named `count` or `index` comes before the tuple's method.
        if not _is_reserved(name):
            getters[name] = getters[getter]

    def getitem(row: Row, key: Any) -> Any:
        try:
            return getattr(row, getter_of[key])
        except (KeyError, TypeError):
            if isinstance(key, str):
                raise
        return tuple.__getitem__(row, key)

    return type("Row", (Row,), {**getters, "__slots__": (), "_columns": columns, "__getitem__": getitem})


def _is_reserved(name: str) -> bool:
    return name == "keys" or (name.startswith("__") and name.endswith("__"))


def _restore(columns: tuple[str, ...], values: tuple[Any, ...]) -> Row:
    return _class_of(columns)(values)


class Rows(list[Row]):
    """A list of rows that also has their `columns`, even when it is empty."""

    def __init__(self, rows: Iterable[Row] = (), columns: Sequence[str] = ()) -> None:
        super().__init__(rows)
        self.columns = list(columns)


class RowMaker:
    """Makes rows of SQLite's values. `convert` is what an ORM does to those."""

    def __init__(self, columns: Sequence[str], convert: Callable[[Sequence[Any]], Iterable[Any]] | None = None) -> None:
        self.columns, self._convert, self._class = columns, convert, _class_of(tuple(columns))

    def __call__(self, values: Sequence[object]) -> Row:
        """Takes the protocol's values."""
        return self.both(values)[1]

    def both(self, values: Sequence[object]) -> tuple[Sequence[object], Row]:
        """SQLite's values, and the row. Without an ORM, those are one object."""
        if dict in map(type, values):
            values = [decode(value) for value in values]
        if self._convert:
            return values, self._class(self._convert(values))
        row = self._class(values)
        return row, row
