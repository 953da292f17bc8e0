"""The engine as a child process, since a second SQLite in this one would drop its locks."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

from .errors import Error


def binary() -> str:
    """The command that `LIVELITE_BINARY` names, or else the one in the wheel, or else the one on the path."""
    if named := os.environ.get("LIVELITE_BINARY"):
        return named
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("livelite") or ():
            if file.name in ("livelite", "livelite.exe"):
                return str(file.locate())
    return "livelite"


class Child:
    """It exits when its input closes, as it does when this process ends in any way."""

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input, self._output, self._log = process, process.stdin, process.stdout, process.stderr
        self._relay: asyncio.Task[None] | None = None

    @classmethod
    async def start(cls, path: str, args: Sequence[str]) -> "Child":
        command = [binary(), "serve", path, "--stdio", "--no-drain", *args]
        try:
            # A session of its own keeps Ctrl-C for the application.
            process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=sys.maxsize, start_new_session=True
            )
        except OSError as error:
            raise Error(
                "not_found",
                f"cannot run {command[0]} ({error.strerror}): install livelite's wheel, or set LIVELITE_BINARY",
            ) from error
        child = cls(process)
        try:
            await child._greet()
        except BaseException:
            await child.close()
            raise
        return child

    async def _greet(self) -> None:
        await self.send(b'{"type":"hello","id":"0"}')
        if await self.receive() is None:
            said = (await self._log.read()).decode(errors="replace").strip()
            raise Error("not_found" if "no such file" in said else "closed", said or "the engine has exited")
        self._relay = asyncio.create_task(self._relay_log())

    async def _relay_log(self) -> None:
        async for line in self._log:
            sys.stderr.write(line.decode(errors="replace"))

    async def send(self, message: bytes) -> None:
        self._input.write(message + b"\n")

    async def receive(self) -> bytes | None:
        line = await self._output.readline()
        return line if line.endswith(b"\n") else None  # A killed child can leave half a line.

    async def close(self) -> None:
        self._input.close()
        # A fork of this process may hold the input open.
        await asyncio.wait([exited := asyncio.create_task(self._process.wait())], timeout=1)
        if not exited.done():
            self._process.terminate()
        await exited
        if self._relay:
            await self._relay
