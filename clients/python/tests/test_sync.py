import time

import jwt
import livelite
import pytest
from conftest import eventually, titles

SECRET = "a secret of at least thirty-two bytes"
CONFIG = f"""
jwt = {{ algorithm = "HS256", secret = "{SECRET}" }}
shapes.tasks = "SELECT * FROM tasks WHERE list = :list"
[writes.add]
sql = "INSERT INTO tasks VALUES (:id, 1, :title)"
require = [{{ sql = "SELECT :title <> ''", message = "it needs a title" }}]
local = true
"""


def token(user, seconds=600):
    return jwt.encode({"sub": user, "exp": time.time() + seconds}, jwt.Key.load(SECRET, "HS256"))


@pytest.fixture
def start(serve, tmp_path):
    (config := tmp_path / "livelite.toml").write_text(CONFIG)
    return lambda **where: serve("--config", config, **where)


def test_a_device_writes_offline_and_learns_how_its_writes_end(start, app, tmp_path):
    server, file = start(), tmp_path / "ada.db"
    with livelite.open(file, sync=server.url, token=token("ada")) as live:
        live.follow("tasks", {"list": 1}).ready()
        server.kill()
        eventually(lambda: live.reason)
        good, bad = (live.execute(name="add", params={"id": id, "title": title}) for id, title in [(7, "z"), (8, "")])

    with livelite.open(file, sync=server.url, token=token("ada")) as live:
        (following := live.follow("tasks", {"list": 1})).ready()
        tasks = live.subscribe("SELECT * FROM tasks ORDER BY id")
        assert [row.id for row in next(tasks)] == [1, 2, 7, 8]
        assert [write.write["params"]["id"] for write in live.pending_writes()] == [7, 8]
        app.execute("DELETE FROM tasks WHERE id = 1")
        start(at=server.url)
        live.outcome(good.write)
        with pytest.raises(livelite.Error, match="it needs a title"):
            live.outcome(bad.write)
        live.sync(server=True)
        assert (titles(tasks.rows), len(tasks.rows), live.reason) == ("bz", 2, None)
        [refused] = live.refused_writes()
        assert (refused.id, refused.error.code, live.dismiss(refused.id)) == (bad.write, "refused", True)
        following.unfollow()
        assert not live.query("SELECT * FROM tasks")


def test_a_token_is_fetched_again_and_another_user_is_refused(start, tmp_path):
    server, file, tokens = start(), tmp_path / "ada.db", [token("ada", -600), token("ada")]
    with livelite.open(file, sync=server.url, token=lambda: tokens.pop(0)) as live:
        live.sync(server=True)
        assert not tokens
    with pytest.raises(livelite.Error, match="another user"):
        livelite.open(file, sync=server.url, token=token("bob"))
