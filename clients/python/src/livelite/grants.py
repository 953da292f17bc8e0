"""Signing grants, for your back end."""

import time

import jwt

from .statements import Query, statement_of
from .values import Params


def sign_grant(
    query: Query,
    params: Params | None = None,
    *,
    secret: str,
    sub: str | None = None,
    tenant: str | None = None,
    seconds: int = 300,
) -> str:
    """Lets its holder read one query, and its SQL, for so many seconds.

    `secret` is the one under `[grants]` in the server's config. With `sub`, only that user may use the grant.
    On a server of many files, `tenant` names the one that the grant is for.
    """
    now, fields = int(time.time()), statement_of(query, params).fields
    claims = {"sql": fields["sql"], "params": fields["params"], "iat": now, "exp": now + seconds}
    return jwt.encode(
        claims | {name: value for name, value in [("sub", sub), ("tenant", tenant)] if value is not None},
        jwt.Key.load(secret, "HS256"),
    )


def lifetime_of(grant: str) -> float | None:
    """In seconds. Where the grant says when it was issued, this machine's clock does not matter."""
    try:
        claims = jwt.decode(grant, options={"verify_signature": False})
        return float(claims["exp"] - claims.get("iat", time.time()))
    except (jwt.InvalidTokenError, KeyError, TypeError):
        return None  # The server says what is wrong with it.
