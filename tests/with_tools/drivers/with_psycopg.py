import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import psycopg
import pytest

connection = psycopg.connect(sys.argv[1], autocommit=True)
run = connection.execute

for value, bound in [
    (date(1999, 12, 31), "1999-12-31"),
    (time(3, 4, 5), "03:04:05"),
    (datetime(2026, 1, 2, 3, 4, 5, 600), "2026-01-02 03:04:05.000600"),
    (datetime(2026, 1, 2, 3, 4, 5, tzinfo=timezone(timedelta(hours=1))), "2026-01-02 02:04:05"),
    (Decimal("-12345.678"), -12345.678),
    (Decimal("0.00005"), 0.00005),
    (Decimal("0"), 0),
    (Decimal("9007199254740993"), 9007199254740993),
    (Decimal("10000"), 10000),
]:
    run("DELETE FROM sales")
    for mark in ["%s", "%t", "%b"]:
        run(f"INSERT INTO sales (note) VALUES ({mark})", [value])
    stored = run("SELECT DISTINCT note FROM sales", prepare=False).fetchall()
    assert stored == [(bound,)] and type(stored[0][0]) is type(bound), (value, stored)
run("DELETE FROM sales")

# Types come from the expressions, while there is no row to go by.
run("DECLARE totals CURSOR FOR SUBSCRIBE (SELECT coalesce(sum(amount), 0), 100.0 * sum(amount) / 8 FROM sales)")
run("FETCH ALL totals")
run("INSERT INTO sales (shop, amount) VALUES ('a', 2.5)")
assert run("FETCH ALL totals").fetchall()[-2][4:] == (2.5, 31.25)

insert = "INSERT INTO sales (id, shop) VALUES (%s, 'b')"
with pytest.raises(psycopg.errors.UniqueViolation):
    connection.cursor().executemany(insert, [[id] for id in [*range(10, 3000), 10]])
assert run("SELECT count(*) FROM sales").fetchone() == (1,)
cursor = connection.cursor()
cursor.executemany(insert + " RETURNING id", [[10], [11]], returning=True)
assert (cursor.fetchall(), cursor.nextset(), cursor.fetchall()) == ([(10,)], True, [(11,)])
with connection.pipeline():
    run(insert, [12])
    count = run("SELECT count(*) FROM sales")
assert count.fetchone() == (4,)

# Neither a read, a Flush nor a change of schema commits a part of a pipeline.
with pytest.raises(psycopg.errors.UniqueViolation), connection.pipeline():
    run(insert, [13])
    assert run("SELECT count(*) FROM sales").fetchone() == (5,)
    run("CREATE TABLE extra (n INTEGER)")
    assert run("INSERT INTO extra VALUES (%s) RETURNING n", [7]).fetchone() == (7,)
    run(insert, [12])
assert run("SELECT count(*), (SELECT count(*) FROM sqlite_master WHERE name = 'extra') FROM sales").fetchone() == (4, 0)

# A client that pauses with a write open loses the write, and holds nobody up for long.
with (
    psycopg.connect(sys.argv[1], autocommit=True) as idle,
    pytest.raises(psycopg.errors.QueryCanceled),
    idle.pipeline(),
):
    idle.execute(insert + " RETURNING id", [13]).fetchone()
    run(insert, [13])
    idle.execute("SELECT 1").fetchone()

with (
    psycopg.connect(sys.argv[1], autocommit=True, options="-c default_transaction_read_only=on") as careful,
    pytest.raises(psycopg.errors.ReadOnlySqlTransaction),
):
    careful.execute(insert, [14])

with connection.transaction() as outer:
    run("DECLARE early CURSOR FOR SUBSCRIBE (SELECT 1)")
    with connection.transaction(force_rollback=True):
        run("DECLARE late CURSOR FOR SUBSCRIBE (SELECT 1)")
    run("DECLARE late CURSOR FOR SUBSCRIBE (SELECT 1)")
    run("FETCH ALL early")
    raise psycopg.Rollback(outer)
with pytest.raises(psycopg.errors.InvalidCursorName):
    run("FETCH ALL early")
run("CLOSE totals")

# psycopg keeps 100 prepared statements, and deallocates the rest.
for number in range(10_200):
    run(f"SET application_name = {number}", prepare=True)
