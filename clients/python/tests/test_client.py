import asyncio
import datetime
import pickle
import random
import sys
import threading

import livelite
import pytest
import sqlite_vec
from conftest import LIST, titles


def raises(code, match=None):
    return pytest.raises(livelite.Error, match=match, check=lambda error: error.code == code)


def test_rows_come_at_once_and_after_each_change(live, app):
    seen = []
    for rows in live.subscribe(LIST, (1,)):
        seen.append(rows)
        if len(seen) == 2:
            break
        app.execute("UPDATE tasks SET title = 'z' WHERE id = 1")
    assert [titles(rows) for rows in seen] == ["ab", "bz"]
    assert seen[0][1] is seen[1][0]


def test_a_row_is_read_by_name_or_position(live):
    [row] = live.query("SELECT 7 AS count, 'a' AS title")
    assert (row[0], row["count"], row.count, row[-1], row[:1]) == (7, 7, 7, "a", (7,))
    assert (row, dict(row), repr(row)) == ((7, "a"), {"count": 7, "title": "a"}, "Row(count=7, title='a')")
    assert pickle.loads(pickle.dumps(row)).title == "a"


def test_values_keep_their_class_and_one_that_cannot_be_bound_is_named(live):
    for value in [None, 7, 7.0, -(2**63), float("-inf"), 1e300, "é\0\n", b"\0\xff"]:
        [[back]] = live.query("SELECT ?", [value])
        assert (back, type(back)) == (value, type(value))
    params = {"at": datetime.datetime(2026, 1, 2, 3, 4), "list": [2**60, "x", datetime.date(2026, 1, 2)]}
    assert live.query("SELECT :at, group_concat(value) FROM json_each(:list)", params) == [
        ("2026-01-02 03:04:00", f"{2**60},x,2026-01-02")
    ]
    for value in [object(), float("nan"), 2**63, [[1]], {}]:
        with raises("params", "parameter odd"):
            live.query("SELECT :odd", {"odd": value})
    with raises("params", "not str"):
        live.query("SELECT ?", "a")
    with raises("bad_request", "surrogate"):
        live.query("SELECT ?", ["\ud800"])
    with raises("too_large"):
        live.query("SELECT ?", ["x" * (17 << 20)])


def test_a_slow_consumer_gets_the_latest_rows(live, app):
    tasks = live.subscribe(LIST, (2,))
    for n in range(20):
        app.execute("UPDATE tasks SET title = ? WHERE id = 3", (n,))
        live.sync()
    assert titles(next(tasks)) == titles(tasks.rows) == "19"
    with pytest.raises(TimeoutError):
        tasks.next(timeout=0)


def test_deltas_rebuild_the_rows_and_their_backlog_is_bounded(live, app):
    dice, mirror, kinds = random.Random(1), [], set()
    deltas = live.subscribe(LIST, (1,)).deltas()
    for _ in range(200):
        app.execute(
            "REPLACE INTO tasks VALUES (?, ?, ?)", (dice.randrange(9), dice.choice([1, 1, 2]), dice.choice("abcdef"))
        )
        while mirror != app.execute(LIST, (1,)).fetchall():
            update = deltas.next(timeout=30)
            for op in getattr(update, "ops", [update]):
                kinds.add(type(op))
                match op:
                    case livelite.Snapshot(rows):
                        mirror = rows
                    case livelite.Insert(at, row):
                        mirror.insert(at, row)
                    case livelite.Delete(at):
                        del mirror[at]
                    case livelite.Update(at, row):
                        mirror[at] = row
                    case livelite.Move(at, to):
                        mirror.insert(to, mirror.pop(at))
    assert len(kinds) == 5
    for n in range(1100):
        live.execute("REPLACE INTO tasks VALUES (0, 1, ?)", (f"z{n}",), sync=True)
    assert deltas.next(timeout=30) == livelite.Snapshot(app.execute(LIST, (1,)).fetchall())


def test_rebind_sends_the_difference_and_keeps_the_old_parameters_if_the_new_do_not_fit(live, app):
    app.executemany("INSERT INTO tasks VALUES (?, 1, 't')", [(n,) for n in range(4, 2000)])
    page = live.subscribe("SELECT * FROM tasks ORDER BY id LIMIT ?", (1000,))
    deltas = page.deltas()
    assert len(next(deltas).rows) == 1000
    page.rebind((1050,))
    assert (len(next(deltas).ops), len(next(page))) == (50, 1050)
    with raises("params"):
        page.rebind((1, 2))
    assert len(page.rows) == 1050
    page.rebind("SELECT 7")
    assert next(page) == [(7,)]


def test_errors_are_exceptions_and_a_stall_passes(live, app):
    with raises("unknown_table"):
        next(live.subscribe("SELECT * FROM absent"))
    tasks = live.subscribe(LIST, (2,))
    next(tasks)
    app.execute("ALTER TABLE tasks RENAME TO away")
    with pytest.raises(livelite.Error, check=lambda error: not error.final):
        next(tasks)
    app.execute("ALTER TABLE away RENAME TO tasks")
    assert titles(next(tasks)) == "c"


def test_execute_and_the_feed(live):
    with live.changes(["tasks"]) as changes:
        done = live.execute("INSERT INTO tasks (title) VALUES (?) RETURNING id", ("d",))
        change = next(changes)
    assert (done.changes, done.last_insert_rowid, done.rows[0].id) == (1, 4, 4)
    assert (change.op, change.before, change.after) == ("insert", None, {"id": 4, "list": None, "title": "d"})
    assert list(changes) == []


def test_closing_ends_a_loop_on_another_thread(live):
    tasks, seen = live.subscribe(LIST, (1,)), []
    next(tasks)
    loop = threading.Thread(target=lambda: seen.append(list(tasks)))
    loop.start()
    live.close()
    loop.join()
    assert seen == [[]]
    with raises("closed"):
        live.sync()


def test_asyncio(app, path):
    async def main():
        async with livelite.aio.open(path) as live:
            tasks, seen = live.subscribe(LIST, (1,)), []
            async with live.changes() as changes:
                async for rows in tasks:
                    seen.append(titles(rows))
                    if len(seen) == 1:
                        await live.execute("DELETE FROM tasks WHERE id = 1")
                    elif len(seen) == 2:
                        await tasks.rebind((2,))
                    else:
                        tasks.close()
                return seen, (await anext(changes)).op, await live.query("SELECT count(*) FROM tasks")

    assert asyncio.run(main()) == (["ab", "b", "c"], "delete", [(2,)])


def test_an_extension_is_loaded_into_the_engine(app, path):
    with livelite.open(path, extensions=[sqlite_vec.loadable_path()]) as live:
        assert live.query("SELECT vec_distance_l2('[0, 0]', '[3, 4]') AS distance")[0].distance == 5
    with pytest.raises(livelite.Error, match="cannot load the extension"):
        livelite.open(path, extensions=["missing.so"])


def test_a_long_text_is_spliced(live, app):
    app.execute("UPDATE tasks SET title = title || 'é😀' || hex(zeroblob(999))")
    rows = iter(live.subscribe(LIST, (1,)))
    next(rows)
    app.execute("UPDATE tasks SET title = replace(title, '😀', 'è') || '.' WHERE id = 1")
    assert next(rows)[0].title == "aéè" + "0" * 1998 + "."


def test_results_name_their_columns_even_without_rows(live):
    nothing = live.subscribe(LIST, (9,))
    done = live.execute("DELETE FROM tasks WHERE list = 9 RETURNING id, title")
    results = [next(nothing), nothing, nothing.rows, next(nothing.deltas()).rows, live.query(LIST, (9,)), done]
    assert [result.columns for result in results] == [["id", "title"]] * 6
    assert pickle.loads(pickle.dumps(live.query(LIST, (1,)))).columns == ["id", "title"]


def test_several_writes_are_one(live):
    def add(id):
        return livelite.Write("INSERT INTO tasks (id) VALUES (?) RETURNING id", [id])

    with pytest.raises(livelite.Error) as failure:
        live.execute_all([add(8), add(1)])
    assert (failure.value.constraint, failure.value.index) == ("unique", 1)
    assert [done.rows for done in live.execute_all([add(8), add(9)])] == [[(8,)], [(9,)]]


def test_a_feed_has_the_applications_writes_to_a_table_that_is_not_tracked(live, app):
    changes = live.changes(["tasks"])
    app.execute("UPDATE tasks SET title = 'z' WHERE id = 1")
    assert next(changes).after["title"] == "z"


def test_a_table_is_rebuilt_by_migrate_and_not_by_execute(live):
    live.execute("CREATE TABLE notes (task REFERENCES tasks ON DELETE CASCADE); INSERT INTO notes VALUES (1)")
    rebuild = """CREATE TABLE new (id INTEGER PRIMARY KEY); INSERT INTO new SELECT id FROM tasks;
                 DROP TABLE tasks; ALTER TABLE new RENAME TO tasks"""
    with raises("forbidden", "use migrate"):
        live.execute(rebuild)
    live.migrate(rebuild)
    assert live.query("SELECT count(*) FROM notes JOIN tasks ON id = task")[0][0] == 1


def test_many_rows_are_one_write_and_come_back_through_one_large_delta(live, app):
    tasks, add = live.subscribe(LIST, (5,)), "INSERT INTO tasks VALUES (?, 5, ?)"
    with pytest.raises(livelite.Error, match="params") as unbindable:
        live.execute_many(add, [(7, "a"), (8, float("nan"))])
    with pytest.raises(livelite.Error) as taken:
        live.execute_many(add, iter([(7, "a"), (8, b"b"), (1, None)]))
    assert (unbindable.value.index, taken.value.index, taken.value.constraint) == (1, 2, "unique")
    assert (
        live.execute_many(add, [(n, f"{n * 7919 % 5000:04}" * 9) for n in range(10, 5010)], sync=True).changes == 5000
    )
    for sql in [
        "DELETE FROM tasks WHERE title < '0700'",
        "UPDATE tasks SET title = id % 97 WHERE id % 13 = 0",
        "INSERT INTO tasks (list, title) SELECT 5, '3' FROM tasks LIMIT 1500",
    ]:
        live.execute(sql, sync=True)
        assert tasks.rows == app.execute(LIST, (5,)).fetchall()


def test_a_large_snapshot_comes_from_a_server_and_its_rows_are_plain_tuples(serve):
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) SELECT i AS count, 'some text' AS 'a b' FROM n"
    with livelite.connect(serve().url) as live:
        row = next(live.subscribe(sql))[-1]
    copy = pickle.loads(pickle.dumps(row))
    assert (copy.count, copy["a b"], copy[-1], sys.getsizeof(row)) == (
        9000,
        "some text",
        "some text",
        sys.getsizeof((1, 2)),
    )
