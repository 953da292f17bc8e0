import asyncio
import contextlib
import random

import livelite
import pytest
from conftest import eventually

ALL = "SELECT id, n FROM log ORDER BY id"
REMEMBER = "--remember-writes", "1h"


@pytest.fixture(autouse=True)
def log(app):
    app.execute("CREATE TABLE log (id INTEGER PRIMARY KEY, n CHECK (n % 10 <> 7))")


def add(n):
    return livelite.Write("INSERT INTO log (n) VALUES (?) RETURNING n", [n])


@contextlib.asynccontextmanager
async def proxy(url, pass_on):
    """`pass_on(data, is_up)` may wait, change the data, or give nothing to cut the connection."""
    relays = []

    async def relay(source, sink, is_up):
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while (data := await source.read(500)) and (data := await pass_on(data, is_up)):
                sink.write(data)

    async def accept(asked, answer):
        relays.append(asyncio.current_task())
        with contextlib.closing(answer), contextlib.suppress(OSError):
            answered, ask = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
            await asyncio.gather(relay(asked, ask, True), relay(answered, answer, False))

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.gather(*relays)


def test_through_cuts_delays_and_kills_every_write_happens_once_and_in_order(serve, app):
    dice = random.Random(25)

    async def badly(data, _):
        await asyncio.sleep(dice.random() / 500)
        return dice.randrange(14) and data

    async def write(live, n):
        try:
            return (await live.execute_all([add(n * 10), add(n)]))[1].rows[0].n
        except livelite.Error as error:
            return error.constraint, error.index

    async def main():
        server, writes = serve(*REMEMBER), []
        async with proxy(server.url, badly) as url, contextlib.AsyncExitStack() as stack:
            live = None
            while not live:
                with contextlib.suppress(livelite.Error):
                    live = await stack.enter_async_context(livelite.aio.connect(url))
            rows = live.subscribe(ALL)
            for n in range(120):
                writes.append(asyncio.create_task(write(live, n)))
                await (asyncio.sleep(dice.random() / 500) if dice.randrange(10) else writes[-1])
                if n % 40 == 20:
                    server.kill()
                    server.wait()
                    server = serve(*REMEMBER, at=server.url)
            assert await asyncio.gather(*writes) == [("check", 1) if n % 10 == 7 else n for n in range(120)]
            await live.sync()
            return rows.rows

    held, stored = asyncio.run(main()), app.execute(ALL).fetchall()
    assert [n for _, n in stored] == [one for n in range(120) if n % 10 != 7 for one in (n * 10, n)]
    assert held == stored


def test_a_write_that_the_server_may_have_forgotten_is_not_sent_again(serve, app):
    async def lose_the_answer(data, is_up):
        return await asyncio.sleep(0.3) if b'"done"' in data and not is_up else data

    async def main():
        server = serve("--remember-writes", "200ms")
        async with proxy(server.url, lose_the_answer) as url, livelite.aio.connect(url) as live:
            await live.execute_all([add(1)])

    with pytest.raises(livelite.Error, match="outcome_unknown"):
        asyncio.run(main())
    assert app.execute(ALL).fetchall() == [(1, 1)]


def test_a_failed_token_is_fetched_again_and_the_reason_for_reconnecting_is_told(serve, monkeypatch):
    monkeypatch.setattr(livelite.retry, "FETCH_SECONDS", 0.5)
    server, tokens = serve(LIVELITE_TOKEN="one"), [lambda: asyncio.sleep(60), lambda: 1 / 0, lambda: "one"]
    with livelite.connect(server.url, token=lambda: (tokens.pop(0) if tokens[1:] else tokens[0])()) as live:
        assert live.reason is None
        server.kill()
        server.wait()
        serve(at=server.url, LIVELITE_TOKEN="two")
        eventually(lambda: live.reason and live.reason.code == "unauthorized")
        tokens[0] = lambda: "two"
        assert (live.query("SELECT 1"), live.reason) == ([(1,)], None)


def test_an_update_that_cannot_be_read_or_does_not_fit_is_followed_by_the_right_rows(serve, app):
    app.execute("INSERT INTO log VALUES (1, 1), (2, 2), (3, 3)")
    swap = [b"", b""]

    async def garble(data, _):
        return data.replace(*swap)

    async def main():
        async with proxy(serve().url, garble) as url, livelite.aio.connect(url) as live:
            rows = live.subscribe(ALL)
            await anext(rows)
            for sql, *swap[:] in [
                ("UPDATE log SET n = 4 WHERE id = 1", b'"at":0', b'"at":1'),
                ("INSERT INTO log VALUES (4, 5)", b'"at":3', b'"at":9'),
                ("DELETE FROM log WHERE id = 2", b'"delete"', b'"remove"'),
                ("UPDATE log SET n = 6 WHERE id = 3", b'"ops":[', b'"ops":{'),
            ]:
                app.execute(sql)
                assert await anext(rows) == app.execute(ALL).fetchall()

    asyncio.run(asyncio.wait_for(main(), 60))
