"""Live SQLite queries, on a file or from a livelite server.

    with livelite.open("app.db") as live:
        for rows in live.subscribe("SELECT * FROM tasks WHERE list = ?", (7,)):
            print(rows)

`livelite.aio` has the same for asyncio.
"""

from . import aio
from .aio import Executed
from .device import StoredWrite
from .errors import Error
from .feed import Change
from .grants import sign_grant
from .plain import Changes, Client, Deltas, Following, Subscription, connect, open
from .results import Snapshot
from .rows import Row, Rows
from .statements import Write
from .tables import Delete, Delta, Insert, Move, Update

__all__ = [
    "Change",
    "Changes",
    "Client",
    "Delete",
    "Delta",
    "Deltas",
    "Error",
    "Executed",
    "Following",
    "Insert",
    "Move",
    "Row",
    "Rows",
    "Snapshot",
    "StoredWrite",
    "Subscription",
    "Update",
    "Write",
    "aio",
    "connect",
    "open",
    "sign_grant",
]
