"""A sales dashboard in the terminal. Run `./start`, and stop it with Ctrl-C.

A thread stands in for your application. It writes through SQLAlchemy, and knows nothing of livelite.
"""

import asyncio
import contextlib
import random
import sys
import tempfile
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import livelite
from sqlalchemy import Engine, create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

CITIES = ["Accra", "Bergen", "Cusco", "Dublin", "Kyoto", "Lisbon"]
CLEAR = "\x1b[H\x1b[J" if sys.stdout.isatty() else ""


class Base(DeclarativeBase):
    pass


class Sale(Base):
    __tablename__ = "sales"
    id: Mapped[int] = mapped_column(primary_key=True)
    city: Mapped[str] = mapped_column(index=True)
    amount: Mapped[int]
    at: Mapped[datetime] = mapped_column(default=datetime.now)


def sell(engine: Engine, stop: threading.Event) -> None:
    while not stop.wait(random.uniform(0.05, 0.4)):
        with Session(engine) as session, session.begin():
            session.add(Sale(city=random.choice(CITIES), amount=random.randint(5, 200)))


async def show(path: Path) -> None:
    revenue = func.sum(Sale.amount).label("revenue")
    by_city = select(Sale.city, func.count().label("sales"), revenue).group_by(Sale.city).order_by(revenue.desc())
    latest = select(Sale.at, Sale.city, Sale.amount).order_by(Sale.id.desc()).limit(5)
    panels = {"Revenue by city": "", "Latest sales": ""}

    async def follow(title: str, results: livelite.aio.Subscription, line: Callable[[livelite.Row], str]) -> None:
        async for rows in results:
            panels[title] = "\n".join(map(line, rows))
            print(CLEAR + "\n\n".join(f"{name}\n{text}" for name, text in panels.items()), flush=True)

    async with livelite.aio.open(path) as live:
        await asyncio.gather(
            follow(
                "Revenue by city", live.subscribe(by_city), lambda r: f"  {r.city:8}{r.sales:5} sales{r.revenue:9,}"
            ),
            follow("Latest sales", live.subscribe(latest), lambda r: f"  {r.at:%H:%M:%S}  {r.city:8}{r.amount:5}"),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, stop = Path(folder, "sales.db"), threading.Event()
        engine = create_engine(f"sqlite:///{path}")
        Base.metadata.create_all(engine)
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        seller = threading.Thread(target=sell, args=(engine, stop))
        seller.start()
        try:
            with contextlib.suppress(KeyboardInterrupt):
                asyncio.run(show(path))
        finally:
            stop.set()
            seller.join()


if __name__ == "__main__":
    main()
