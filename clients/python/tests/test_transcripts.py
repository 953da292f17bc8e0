"""The conversations that all three clients have to hold. tests/transcripts/README.md has their format."""

import asyncio
import json
from pathlib import Path

import livelite
import pytest
from websockets.asyncio.server import serve

FILES = sorted((Path(__file__).parents[3] / "tests/transcripts").glob("*.jsonl"))


class Play:
    def __init__(self, live, peers):
        self.live, self.peers, self.seen, self.last, self.tasks = live, peers, asyncio.Queue(), {}, []

    def start(self, work):
        async def reporting():
            try:
                await work
            except livelite.Error as error:
                self.seen.put_nowait(error.code)

        self.tasks.append(asyncio.create_task(reporting()))

    async def next(self):
        request = json.loads(await self.peer.recv())
        return await self.next() if request["type"] in ("sync", "unsubscribe") else request

    async def subscribe(self, params):
        async def follow():
            async for rows in self.query:
                self.seen.put_nowait([row.n for row in rows])

        self.query = self.live.subscribe("SELECT ?", params)
        self.start(follow())

    async def rebind(self, params):
        self.start(self.query.rebind(params))

    async def execute(self, length):
        self.write = asyncio.create_task(self.live.execute("SELECT ?", ["x" * length]))

    async def rows(self, rows):
        assert await self.seen.get() == rows

    async def failed(self, code):
        # A rebind returns once a `sync` has been answered. After a refusal, the old parameters' rows go on.
        await self.peer.send(json.dumps({"type": "synced", "id": json.loads(await self.peer.recv())["id"]}))
        assert await self.seen.get() == code

    async def outcome(self, code):
        await asyncio.wait([self.write])
        assert getattr(self.write.exception(), "code", "done") == code

    async def accept(self, fields):
        self.peer = await self.peers.get()
        await self.peer.send(json.dumps({**await self.next(), **fields}))

    async def expect(self, fields):
        request = await self.next()
        for name, value in fields.items():
            assert request.get(name) == (self.last["execute"][name] if value == "as before" else value)
        self.last[request["type"]] = request

    async def send(self, message, to="subscribe"):
        await self.peer.send(json.dumps({**message, "id": self.last[to]["id"]}))
        await asyncio.sleep(0.02)

    async def cut(self, _):
        self.peer.transport.abort()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_transcript(file):
    async def main():
        peers = asyncio.Queue()

        async def hold(peer):
            peers.put_nowait(peer)
            await peer.wait_closed()

        async with (
            serve(hold, "127.0.0.1", 0) as server,
            livelite.aio.connect(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as live,
        ):
            play = Play(live, peers)
            for line in file.read_text().splitlines():
                (kind, value), *options = json.loads(line).items()
                await getattr(play, kind)(value, **dict(options))

    asyncio.run(asyncio.wait_for(main(), 30))
