"""Values between Python and the protocol's JSON."""

import datetime
import decimal
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from .errors import Error

Params = Sequence[object] | Mapping[str, object]
Message = dict[str, Any]

_BINDABLE = "None, a bool, a 64-bit int, a float, a Decimal, a str, bytes, a date or time, or a list of plain values"


def decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, text),) = value.items()
    return int(text) if tag == "$int" else float(text) if tag == "$real" else b64decode(text)


def encode_params(params: Params | None) -> list[object] | dict[str, object]:
    if isinstance(params, Mapping):
        return {name: _encode(value, name) for name, value in params.items()}
    if params is not None and (not isinstance(params, Sequence) or isinstance(params, str | bytes)):
        raise Error("params", f"the parameters must be a tuple, a list or a dict, and not {type(params).__name__}")
    return [_encode(value, f"?{place}") for place, value in enumerate(params or (), 1)]


def encode_each(entries: Iterable[Params]) -> list[object]:
    """Many sets of parameters. An error has the `index` of its set."""
    each: list[Any] = list(entries)
    if set(map(type, each)) <= {tuple, list} and _are_plain(each):
        return each
    for index, params in enumerate(each):
        try:
            each[index] = encode_params(params)
        except Error as error:
            error.index = index
            raise
    return each


def _are_plain(rows: list[Sequence[Any]]) -> bool:
    """Whether JSON has all the values as they are. The loops over a column are those of built-in functions."""
    if len(set(map(len, rows))) != 1:
        return False
    for place in range(len(rows[0])):
        column = list(map(itemgetter(place), rows))
        kinds = set(map(type, column)) - {type(None)}
        if kinds - {str}:
            numbers = list(filter(None, column))
            if kinds - {int, float, bool} or not (
                max(map(abs, numbers), default=0) < 2**53 and math.isfinite(sum(numbers))
            ):
                return False
    return True


def _encode(value: object, name: str) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$blob": b64encode(value).decode()}
    if isinstance(value, list | tuple | set | frozenset):
        return json.dumps([_plain(item, f"{name}[{place}]") for place, item in enumerate(value)])
    if isinstance(value, float) and math.isinf(value):
        return {"$real": str(value)}
    plain = _plain(value, name)
    return {"$int": str(int(plain))} if isinstance(plain, int) and abs(plain) >= 2**53 else plain


def _plain(value: object, name: str) -> object:
    """Dates and times are text as the `sqlite3` module, SQLAlchemy and Django write it."""
    match value:
        case None:
            return None
        case int() if -(2**63) <= value < 2**63:
            return value
        case float() if math.isfinite(value):
            return value
        case str():
            return value
        case datetime.datetime():
            return value.isoformat(" ")
        case datetime.date() | datetime.time() | decimal.Decimal():
            return str(value)
    raise Error("params", f"the parameter {name} ({type(value).__name__}) cannot be bound: it must be {_BINDABLE}")
