import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def hear_ctrl_c():
    """A shell has its background jobs ignore it, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_the_dashboard_follows_the_sales_and_stops_on_ctrl_c():
    env = {**os.environ, "PYTHONPATH": str(ROOT / "clients/python/src")}
    command = [sys.executable, ROOT / "examples/dashboard/dashboard.py"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as dashboard:
        assert any(re.search(r"\d\d:\d\d:\d\d  \w+", line) for line in dashboard.stdout)
        assert any(" 2 sales" in line for line in dashboard.stdout)
        dashboard.send_signal(signal.SIGINT)
        dashboard.stdout.read()
    assert dashboard.returncode == 0
