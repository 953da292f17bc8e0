"""What the Python client costs, in processor time. Each figure is a ratio of two medians of one run. It takes Linux.

Run `cargo build --release`, and then `PYTHONPATH=clients/python/src python benches/clients.py`.
"""

import os
import sqlite3
import statistics
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import livelite

os.environ.setdefault("LIVELITE_BINARY", str(Path(__file__).parents[1] / "target/release/livelite"))
ALL, ADD = "SELECT * FROM tasks ORDER BY id", "INSERT INTO tasks VALUES (?, ?, ?, ?)"
ROWS = [(n, 1, f"The task with the number {n}", 0) for n in range(1, 280_001)]


def engine() -> float:
    children = [child for file in Path("/proc/self/task").glob("*/children") for child in file.read_text().split()]
    threads = [file for child in children for file in Path(f"/proc/{child}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """The time of this process, and that of the engine."""
    engine_before, before = engine(), time.process_time()
    work()
    return time.process_time() - before, engine() - engine_before


def report(name: str, target: float, pairs: list[tuple[float, float]]) -> None:
    ours, base = map(statistics.median, zip(*pairs))
    verdict = "" if ours / base <= target else "  MISSED"
    print(f"{name}: {ours / base:.2f} × ({ours * 1000:.1f} ms against {base * 1000:.1f}), target {target}{verdict}")


def write_many(app: sqlite3.Connection, live: livelite.Client) -> tuple[float, float]:
    def bare() -> None:
        with app:
            app.executemany(ADD, ROWS[:100_000])

    times = []
    for work in (lambda: live.execute_many(ADD, ROWS[:100_000]), bare):
        times.append(sum(timed(work)))
        live.execute("DELETE FROM tasks")
    return times[0], times[1]


def main(path: Path) -> None:
    app = sqlite3.connect(path)
    app.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        CREATE TABLE tasks (id INTEGER PRIMARY KEY, list INTEGER, title TEXT, done INTEGER); CREATE INDEX by_list ON tasks (list)""")
    with livelite.open(path, args=["--synchronous", "normal"]) as live:
        report(
            "100,000 rows written, with the engine's time, against executemany",
            3,
            [write_many(app, live) for _ in range(7)],
        )
        live.execute_many(ADD, ROWS)
        app.row_factory = sqlite3.Row
        rows = live.query(f"{ALL} LIMIT 1")[0], app.execute(ALL).fetchone()
        lookups = [[timeit.timeit('row["title"]', globals={"row": row}) for row in rows] for _ in range(7)]
        report('a million times row["title"], against sqlite3.Row', 2, [(ours, base) for ours, base in lookups])

        tracemalloc.start()
        tasks = live.subscribe(ALL)
        live.sync()
        print(f"a held row: {tracemalloc.get_traced_memory()[0] / len(ROWS):.0f} bytes, target 400")
        tracemalloc.stop()
        delete = "DELETE FROM tasks WHERE id < (SELECT min(id) FROM tasks) + 10000"
        times = [timed(lambda: live.execute(delete, sync=True)) for _ in range(7)]
        report("10,000 rows leave the front of 200,000 or more, against the server", 1, times)
        tasks.close()


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder) / "app.db")
