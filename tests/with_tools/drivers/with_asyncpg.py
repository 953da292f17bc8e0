import asyncio
import sys

import asyncpg
import pytest


async def main():
    async with asyncpg.create_pool(sys.argv[1], min_size=1, max_size=1) as pool:
        insert = "INSERT INTO sales (id, shop, amount) VALUES ($1, $2, $3)"
        await pool.executemany(insert, [(1, "a", 2.5), (2, "a", 1), (3, "b", 1)])
        with pytest.raises(asyncpg.UniqueViolationError):
            await pool.executemany(insert, [(id, "c", 0) for id in [*range(4, 9000), 1]])
        busy = "SELECT shop, sum(amount) FROM sales GROUP BY shop HAVING count(*) > $1"
        assert [tuple(row) for row in await pool.fetch(busy, 1)] == [("a", 3.5)]
        assert await pool.fetchval("SELECT $1::int + 1", 1) == 2

        for _ in range(2):
            async with pool.acquire() as connection:
                await connection.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT max(id) FROM sales)")
                assert (await connection.fetch("FETCH ALL c"))[1][4] == 3


asyncio.run(main())
