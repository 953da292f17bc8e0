"""A row of a result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex


class Row(tuple[Any, ...]):
    """A tuple that is also read by column name: `row[0]`, `row["title"]`, `row.title` or `dict(row)`.

    Of two columns with one name, the name gives the first.
    """

    _places: Mapping[str, int]

    def keys(self) -> list[str]:
        """The columns' names."""
        return list(self._places)

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        return super().__getitem__(self._places[key] if isinstance(key, str) else key)

    def __getattribute__(self, name: str) -> Any:
        # A column named `count` or `index` comes before the tuple's method.
        place = super().__getattribute__("__dict__").get("_places", {}).get(name)
        return super().__getattribute__(name) if place is None else self[place]

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={self[name]!r}' for name in self._places)})"


RowMaker = Callable[[Sequence[Any]], Row]


def row_maker(columns: Sequence[str]) -> RowMaker:
    places: dict[str, int] = {}
    for place, name in enumerate(columns):
        places.setdefault(name, place)

    def make(values: Sequence[Any]) -> Row:
        row = Row(values)
        row._places = places
        return row

    return make
