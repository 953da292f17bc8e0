import json
import os
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import livelite
import pytest
from conftest import BINARY, LIST, eventually, titles


def children_of(pid):
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_killed_engine_is_started_again_and_only_the_net_change_is_seen(live, app):
    changed, unchanged, changes = live.subscribe(LIST, (1,)), live.subscribe(LIST, (2,)), live.changes()
    next(changed), next(unchanged)
    [engine] = children_of(os.getpid())
    os.kill(engine, signal.SIGKILL)
    app.executescript("UPDATE tasks SET title = 'y' WHERE id = 2; UPDATE tasks SET title = 'z' WHERE id = 2")
    live.sync()
    assert titles(next(changed)) == "az"
    with pytest.raises(TimeoutError):
        unchanged.next(timeout=0)
    with pytest.raises(livelite.Error, match="history_lost"):
        next(changes)


@pytest.mark.parametrize("ending", ["", "import os; os.kill(os.getpid(), 9)"])
def test_the_engine_ends_with_its_parent(app, path, ending):
    program = f"import livelite; live = livelite.open({str(path)!r}); print(flush=True); input(); {ending}"
    env = {**os.environ, "PYTHONPATH": str(Path(livelite.__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, stderr=-1, env=env) as parent:
        parent.stdout.readline()
        [engine] = children_of(parent.pid)
        assert parent.communicate(b"\n", timeout=30)[1] == b""
    eventually(lambda: not is_running(engine))


def test_a_missing_file_or_command_is_named(path, monkeypatch):
    with pytest.raises(livelite.Error, match=r"app\.db.*not_found"):
        livelite.open(path)
    monkeypatch.setenv("LIVELITE_BINARY", "absent-command")
    with pytest.raises(livelite.Error, match="cannot run absent-command"):
        livelite.open(path)


def test_a_refused_first_connection_is_an_error(serve):
    server = serve(LIVELITE_TOKEN="sesame")
    with pytest.raises(livelite.Error, match="unauthorized"):
        livelite.connect(server.url, token="wrong")
    server.kill()
    server.wait()
    with pytest.raises(livelite.Error, match="cannot connect"):
        livelite.connect(server.url)


def test_it_moves_to_the_next_server_with_a_fresh_token_and_repeats_no_write(serve, app, path):
    subprocess.run([BINARY, "track", path, "tasks"], check=True, capture_output=True)
    one, two, tokens = serve("--remember-writes", "off", LIVELITE_TOKEN="1"), serve(LIVELITE_TOKEN="2"), iter("12")
    with livelite.connect([one.url, two.url], token=lambda: next(tokens)) as live, ThreadPoolExecutor() as pool:
        tasks, changes = live.subscribe(LIST, (2,)), live.changes(["tasks"])
        assert titles(next(tasks)) == "c"
        one.send_signal(signal.SIGSTOP)
        write = pool.submit(live.execute, "DELETE FROM tasks")
        eventually(lambda: len(live._inner._reads._receivers) == 3)
        one.kill()
        app.execute("UPDATE tasks SET title = 'z' WHERE id = 3")
        assert write.exception().code == "outcome_unknown"
        assert (titles(next(tasks)), next(changes).after["title"]) == ("z", "z")


def test_a_dropped_subscription_is_unsubscribed(serve):
    url = serve().url

    def subscriptions():
        with urllib.request.urlopen(f"{url}/v1/subscriptions") as answer:
            return len(json.load(answer)["subscriptions"])

    with livelite.connect(url) as live:
        for _ in live.subscribe(LIST, (1,)):
            assert subscriptions() == 1
            break
        eventually(lambda: subscriptions() == 0)
