import os
import sqlite3
import subprocess
import time
from pathlib import Path

import livelite
import pytest

BINARY = os.environ.setdefault("LIVELITE_BINARY", str(Path(__file__).parents[3] / "target/debug/livelite"))
TASKS = "CREATE TABLE tasks (id INTEGER PRIMARY KEY, list INTEGER, title TEXT); INSERT INTO tasks VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'c')"
LIST = "SELECT id, title FROM tasks WHERE list = ? ORDER BY title, id"


def titles(rows):
    return "".join(row.title for row in rows)


def eventually(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.01)
    raise AssertionError("it never came true")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.db"


@pytest.fixture
def app(path):
    """The application's own connection."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {TASKS}")
    yield connection
    connection.close()


@pytest.fixture
def live(app, path):
    with livelite.open(path) as client:
        yield client


@pytest.fixture
def serve(app, path):
    servers = []

    def start(*flags, at="127.0.0.1:0", **env):
        command = [BINARY, "serve", path, "--allow-writes", "--listen", at.removeprefix("http://"), *flags]
        command.append("--allow-unauthenticated")
        server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, **env})
        servers.append(server)
        server.url = next(line.split()[-1] for line in server.stderr if line.startswith("listening on "))
        return server

    yield start
    for server in servers:
        server.kill()
        server.communicate()
