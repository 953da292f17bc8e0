"""Trying again after a fault that may pass."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

#: A token or grant, or a function, plain or async, that fetches a fresh one.
Secret: TypeAlias = str | Callable[[], str] | Callable[[], Awaitable[str]]

FIRST_DELAY, LAST_DELAY = 0.1, 30.0
#: How many seconds each try of the application's function may take.
FETCH_SECONDS = 10.0


async def pause_after(failures: int) -> None:
    """The jitter keeps clients from coming back all at once."""
    await asyncio.sleep(min(FIRST_DELAY * 2 ** min(failures - 1, 20), LAST_DELAY) * random.uniform(0.5, 1))


async def fetch(secret: Secret | None) -> str | None:
    """A function that fails or hangs is tried three times."""
    if secret is None or isinstance(secret, str):
        return secret
    for failures in (1, 2):
        try:
            return await _call(secret)
        except Exception:
            await pause_after(failures)
    return await _call(secret)


async def _call(function: Callable[[], Any]) -> str:
    async def call() -> str:
        fetched = await asyncio.to_thread(function)
        return str(await fetched if inspect.isawaitable(fetched) else fetched)

    try:
        return await asyncio.wait_for(call(), FETCH_SECONDS)
    except asyncio.TimeoutError:
        raise TimeoutError("there is no answer") from None
