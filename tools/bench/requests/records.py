"""A collection with five indexes beside the same table in SQLite: a get in each request, and updates."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keyrange import Column
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.lineup import Lineup, Workload, lined_up, require_agreement
from keyrange.tools.bench.engines.sqlite import Sqlite
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.requests import SHAPE
from keyrange.tools.bench.results import OURS, Race
from keyrange.tools.bench.timing import Loop

RECORDS = 300_000
COLUMNS = [
    Column("status", "text", index=True),
    *(Column(name, "int", index=True) for name in ("category", "owner", "price", "created")),
    Column("views", "int"),
    Column("name", "text"),
]
NAMES = [column.name for column in COLUMNS]
SELECT_RECORD = f"select {', '.join(NAMES)} from things where id = ?"


def _record_id(number: int) -> str:
    return f"{number:07}"


@contextmanager
def _loaded(plan: Plan) -> Iterator[Lineup]:
    """SQLite's table has an integer key and no tenant, which is the quickest that it can be."""
    pick = random.Random(0).randrange
    rows = [
        ("closed" if pick(20) else "open", pick(100), pick(100), pick(10**6), id, 0, f"item {pick(5000)}")
        for id in range(plan.scaled(RECORDS))
    ]
    with lined_up(plan, SHAPE, [Sqlite]) as lineup:
        things = lineup.ours.db.tenant("shop").create_collection("things", COLUMNS)
        things.load((_record_id(id), dict(zip(NAMES, row, strict=True))) for id, row in enumerate(rows))
        for db in (engine.db for engine in lineup.engines if engine is not lineup.ours):
            with db:
                db.execute(f"create table things (id integer primary key, {', '.join(NAMES)})")
                insert = f"insert into things values (?{', ?' * len(NAMES)})"
                db.executemany(insert, ((id, *row) for id, row in enumerate(rows)))
                for name in (column.name for column in COLUMNS if column.index):
                    db.execute(f"create index by_{name} on things ({name})")
        lineup.compact()
        require_agreement("all records", _all_records(lineup))
        yield lineup


def _getting(engine: Contender, ids: Sequence[int]) -> Loop:
    if engine.name == OURS:
        store = engine.db
        return (store.tenant("shop").collection("things").get(id) for id in list(map(_record_id, ids)))
    execute = engine.db.cursor().execute
    return (execute(SELECT_RECORD, (id,)).get for id in ids)


def _all_records(lineup: Lineup) -> dict[str, list[Any]]:
    ids = range(lineup.plan.scaled(RECORDS))
    things = lineup.ours.db.tenant("shop").collection("things")
    ours = list(map(lineup.ours.plain, things.get_many(list(map(_record_id, ids)))))
    return {engine.name: ours if engine is lineup.ours else list(_getting(engine, ids)) for engine in lineup.engines}


def _updating(engine: Contender, changes: Sequence[tuple[int, int]]) -> Loop:
    if engine.name == OURS:
        things, named = engine.db.tenant("shop").collection("things"), [(_record_id(id), n) for id, n in changes]
        return (things.update(id, {"views": views}) for id, views in named)
    execute = engine.db.cursor().execute
    return (execute("update things set views = ? where id = ?", (views, id)) for id, views in changes)


def lookup(plan: Plan) -> Race:
    chance, ids = random.Random(0), range(plan.scaled(RECORDS))
    name = "`tenant(x).collection(y).get(id)`"
    with _loaded(plan) as lineup:
        return lineup.race(Workload(name, plan.scaled(30_000), lambda count: chance.choices(ids, k=count), _getting))


def update(plan: Plan) -> Race:
    chance, records = random.Random(0), plan.scaled(RECORDS)

    def changes(count: int) -> list[tuple[int, int]]:
        return [(chance.randrange(records), chance.randrange(10**6)) for _ in range(count)]

    name = "Updating an unindexed column"
    workload = Workload(name, plan.scaled(50_000), changes, _updating, writes=True, churns=True, answers=False)
    with _loaded(plan) as lineup:
        trial = lineup.trial(workload)
        require_agreement(name, _all_records(lineup))
        return lineup.race(workload, trial)
