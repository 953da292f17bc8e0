import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import psycopg2

connection = psycopg2.connect(sys.argv[1])
connection.autocommit = True
cursor = connection.cursor()
east = timezone(timedelta(hours=1))
values = [date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5, tzinfo=east), Decimal("2.5"), float("inf"), "a\\b'::int"]
cursor.execute("SELECT %s, %s, %s, %s, %s, hex(%s)", [*values, b"\x00\xff"])
assert cursor.fetchone() == ("2026-01-02", "2026-01-02 02:04:05", 2.5, float("inf"), "a\\b'::int", "00FF")

cursor.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT amount::int FROM sales WHERE note < %s)", [datetime(2027, 1, 1)])
cursor.execute("FETCH ALL c")
cursor.execute("INSERT INTO sales (amount, note) VALUES (%s, %s)", [7.0, datetime(2026, 1, 1)])
cursor.execute("FETCH ALL c")
assert cursor.fetchall()[-2][1:] == ("insert", 0, None, 7)
