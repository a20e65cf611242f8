"""Filters, orders and counts, beside SQLite with the same indexes: first on several columns, then on single ones."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from keyrange import Collection, Column
from keyrange.tools.bench.engines.sqlite import open_sqlite
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Result
from keyrange.tools.bench.search.states import Answer, Records, TwoStates, ids_of

RECORDS, QUESTIONS, PRICES = 300_000, 200, 10**6
TYPES = {"status": "text", "category": "int", "owner": "int", "price": "int", "time": "int", "views": "int"}
STATUSES = {"open": 5, "closed": 94, "held": 1}
COMPOUNDS = [("category", "price"), ("status", "time"), ("owner", "category", "time"), ("category", "owner")]


class Work(NamedTuple):
    """A question is the parameters of `sql`, and `ours` takes them too."""

    title: str
    draw: Callable[[random.Random], tuple[Any, ...]]
    ours: Callable[[Collection], Answer]
    sql: str


def _one(chance: random.Random) -> tuple[int]:
    return (chance.randrange(100),)


def _two(chance: random.Random) -> tuple[int, int]:
    return chance.randrange(100), chance.randrange(100)


def _status(chance: random.Random) -> tuple[str]:
    return (chance.choice(["open", "held"]),)


def _tenth(chance: random.Random) -> tuple[int, int]:
    return (low := chance.randrange(PRICES * 9 // 10)), low + PRICES // 10


CHEAPEST = Work(
    "Filter and order",
    _one,
    lambda c: lambda asked: c.search(where={"category": asked[0]}, order_by="price"),
    "select * from r where category = ? order by price, id limit 10",
)
NEWEST = Work(
    "Filter and order, descending",
    _status,
    lambda c: lambda asked: c.search(where={"status": asked[0]}, order_by="-time"),
    "select * from r where status = ? order by time desc limit 10",
)
BOTH = Work(
    "Two filters",
    _two,
    lambda c: lambda asked: c.search(where={"category": asked[0], "owner": asked[1]}),
    "select * from r where category = ? and owner = ? order by id limit 10",
)
BOTH_NEWEST = Work(
    "Two filters and order, descending",
    _two,
    lambda c: lambda asked: c.search(where={"category": asked[0], "owner": asked[1]}, order_by="-time"),
    "select * from r where category = ? and owner = ? order by time desc limit 10",
)
BOTH_COUNTED = Work(
    "Count of two filters",
    _two,
    lambda c: lambda asked: c.count(where={"category": asked[0], "owner": asked[1]}),
    "select count(*) from r where category = ? and owner = ?",
)
VALUE_COUNTED = Work(
    "Count of one value, 5% of all",
    lambda _: ("open",),
    lambda c: lambda asked: c.count(where={"status": asked[0]}),
    "select count(*) from r where status = ?",
)
RANGE_COUNTED = Work(
    "Count of a range, 10% of all",
    _tenth,
    lambda c: lambda asked: c.count(where={"price": {"gte": asked[0], "lt": asked[1]}}),
    "select count(*) from r where price >= ? and price < ?",
)
SEARCHES = CHEAPEST, NEWEST, BOTH, BOTH_NEWEST


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    chance, count = random.Random(0), plan.scaled(RECORDS, 300)
    statuses = chance.choices(list(STATUSES), list(STATUSES.values()), k=count)
    records = [
        (f"{number:07}", dict(zip(TYPES, (status, *_two(chance), chance.randrange(PRICES), number, 0), strict=True)))
        for number, status in enumerate(statuses)
    ]
    records = [(id, record | {"name": f"item {chance.randrange(5000)}"}) for id, record in records]
    yield from _races(plan, folder, "indexes on several columns", records, COMPOUNDS, (*SEARCHES, BOTH_COUNTED))
    singles = [(name,) for name in TYPES if name != "views"]
    yield from _races(
        plan, folder, "indexes on one column", records, singles, (*SEARCHES, VALUE_COUNTED, RANGE_COUNTED)
    )


def _races(
    plan: Plan, folder: Path, title: str, records: Records, indexes: Sequence[tuple[str, ...]], works: Sequence[Work]
) -> Iterator[Result]:
    columns = [*(Column(name, type, index=(name,) in indexes) for name, type in TYPES.items()), Column("name", "text")]
    with (
        closing(open_sqlite(str(folder / f"{title}.db"), sync=False)) as db,
        closing(TwoStates(folder, title, columns, records, [each for each in indexes if len(each) > 1])) as ours,
    ):
        with db:
            db.execute(f"create table r (id integer primary key, {', '.join(TYPES)}, name)")
            db.executemany(
                "insert into r values (?,?,?,?,?,?,?,?)", ((int(id), *each.values()) for id, each in records)
            )
            for names in indexes:
                db.execute(f"create index by_{'_'.join(names)} on r ({', '.join(names)})")
        db.execute("analyze; pragma wal_checkpoint(truncate)").fetchall()
        execute, chance = db.cursor().execute, random.Random(1)
        for work in works:
            questions = [work.draw(chance) for _ in range(plan.scaled(QUESTIONS, 5))]
            peers: dict[str, Answer] = {"SQLite": lambda asked, sql=work.sql: execute(sql, asked).fetchall()}  # type: ignore[misc]
            yield from ours.race(plan, work.title, questions, work.ours, peers, _agree)


def _agree(ours: Any, rows: list[tuple[Any, ...]]) -> bool:
    return ([ours] if isinstance(ours, int) else ids_of(ours)) == [row[0] for row in rows]
