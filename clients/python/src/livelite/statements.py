"""What the application asks for, and its form in a request."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from .errors import Error
from .retry import Secret
from .rows import RowMaker
from .values import Message, Params, encode_each, encode_params


class Selectable(Protocol):
    """A statement of SQLAlchemy's."""

    def execution_options(self, **options: Any) -> Any: ...


class QuerySet(Protocol):
    """A queryset of Django's."""

    def values_list(self, *fields: Any) -> Any: ...


Query: TypeAlias = str | Selectable | QuerySet


@dataclass(frozen=True)
class Statement:
    #: `sql` or `name`, and `params`.
    fields: Message
    #: Given the columns, returns what makes the rows.
    reader: Callable[[Sequence[str]], RowMaker] = RowMaker
    grant: Secret | None = None


@dataclass(frozen=True)
class Write:
    """One of the writes that `execute_all` runs: a query, or the `name` of one of the server's writes."""

    query: Query | None = None
    params: Params | None = None
    name: str | None = None

    def _statement(self) -> Statement:
        return statement_of(self.query, self.params, self.name)


def statement_of(
    query: Query | None, params: Params | None, name: str | None = None, grant: Secret | None = None
) -> Statement:
    """Beside a grant, a query only says how to read the rows."""
    if (query is None and grant is None) == (name is None):
        raise Error("bad_request", "give a query, a grant or a name")
    reader: Callable[[Sequence[str]], RowMaker] = RowMaker
    if query is None or isinstance(query, str):
        sql = query
    else:
        sql, params, reader = _compile(query, params)
    return Statement({} if grant else {"sql": sql, "name": name, "params": encode_params(params)}, reader, grant)


def statement_for_each(sql: str | None, entries: Iterable[Params], name: str | None) -> Statement:
    if (sql is None) == (name is None) or not isinstance(sql, str | None):
        raise Error("bad_request", "give SQL or a name")
    return Statement({"sql": sql, "name": name, "each": encode_each(entries)})


Compiled: TypeAlias = tuple[str, Params, Callable[[Sequence[str]], RowMaker]]


def _compile(query: object, params: Params | None) -> Compiled:
    libraries = {kind.__module__.partition(".")[0] for kind in type(query).__mro__}
    if "sqlalchemy" in libraries:
        from .adapters.sqlalchemy import compile_statement

        return compile_statement(query, params)
    if "django" in libraries:
        from .adapters.django import compile_queryset

        return compile_queryset(query, params)
    raise Error(
        "bad_request", f"a query is SQL, a SQLAlchemy statement or a Django queryset, and not {type(query).__name__}"
    )
