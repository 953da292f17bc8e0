"""Prints a live result after each commit. Usage: subscribe.py URL SQL"""

import sys

import psycopg

rows: list[list[object]] = []
with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    for _, op, at, to, *row in connection.cursor().stream(f"SUBSCRIBE ({sys.argv[2]})"):
        if op == "reset":
            rows.clear()
        if op in ("delete", "update", "move"):
            del rows[at]
        if op in ("insert", "update", "move"):
            rows.insert(to if op == "move" else at, row)
        if op == "commit":
            print(rows, flush=True)
