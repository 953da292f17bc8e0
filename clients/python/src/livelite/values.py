"""Values between Python and the protocol's JSON."""

import datetime
import decimal
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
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
