"""Connections to a server, over a WebSocket."""

import asyncio
import json
import re
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from .errors import Error
from .retry import Secret, fetch


class Socket:
    """Its library pings a silent server after 20 seconds, and gives it up after as many again."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    async def send(self, message: bytes) -> None:
        with suppress(ConnectionClosed):  # `receive` finds that too.
            await self._connection.send(message, text=True)

    async def receive(self) -> str | bytes | None:
        try:
            message = await self._connection.recv()
            # A large message comes compressed.
            return message if isinstance(message, str) else zlib.decompress(message, -zlib.MAX_WBITS)
        except (ConnectionClosed, zlib.error):
            return None

    async def close(self) -> None:
        await self._connection.close()


class Servers:
    def __init__(self, addresses: str | Sequence[str], token: Secret | None) -> None:
        self._addresses = deque([addresses] if isinstance(addresses, str) else addresses)
        self._token = token

    async def dial(self) -> Socket:
        """Tries each address once, starting after the one last used."""
        failure = Error("bad_request", "there is no address to connect to")
        for address in list(self._addresses):
            self._addresses.rotate(-1)
            try:
                return await self._open(address)
            except Error as error:
                failure = error
        raise failure

    async def _open(self, address: str) -> Socket:
        url = re.sub("^http", "ws", address).rstrip("/").removesuffix("/v1/ws") + "/v1/ws?compress=deflate"
        try:
            token = await fetch(self._token)
        except Exception as error:
            raise Error("closed", f"cannot fetch the token: {error}") from error
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else None
            return Socket(
                await connect(url, additional_headers=headers, max_size=None, compression=None, close_timeout=1)
            )
        except (OSError, ValueError, asyncio.TimeoutError, WebSocketException) as error:
            if isinstance(error, InvalidStatus):
                with suppress(ValueError, KeyError, TypeError):
                    answer = json.loads(error.response.body)
                    raise Error(answer["code"], answer["message"]) from None
            raise Error("closed", f"cannot connect to {address}: {error}") from error
