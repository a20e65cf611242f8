"""A snapshot for one get, a transaction that swaps two values, and an update of one column."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import fresh, random_rows
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lineup import Lineup, Workload, lined_up
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.engines.sqlite import SELECT, Sqlite
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.requests import SHAPE, records
from keyrange.tools.bench.results import OURS, Race
from keyrange.tools.bench.timing import Loop

ROWS = 500_000
UPDATE = "update rows set value = ? where key = ?"

# Two keys.
Swap = tuple[bytes, bytes]


def _snapshots_of_keyrange(store: keyrange.Store, keys: list[bytes]) -> Loop:
    tenant = store.tenant("0")
    for key in keys:
        with tenant.snapshot() as snapshot:
            value = snapshot.table("rows").get(key)
        yield value


def _snapshots_of_lmdb(db: Any, keys: list[bytes]) -> Loop:
    for key in keys:
        with db.begin() as reader:
            value = reader.get(key)
        yield value


def _snapshots_of_rocksdb(db: Any, keys: list[bytes]) -> Loop:
    return (db.snapshot()[key] for key in keys)


def _snapshots_of_leveldb(db: Any, keys: list[bytes]) -> Loop:
    return (db.snapshot().get(key) for key in keys)


def _snapshots_of_sqlite(db: Any, keys: list[bytes]) -> Loop:
    """A statement is its own snapshot."""
    execute = db.cursor().execute
    return (execute(SELECT, (key,)).get for key in keys)


def _swaps_in_keyrange(store: keyrange.Store, swaps: list[Swap]) -> Loop:
    tenant = store.tenant("0")
    for one, other in swaps:
        with tenant.transaction() as transaction:
            table = transaction.table("rows")
            first, second = table.get(one), table.get(other)
            table.put(one, second)
            table.put(other, first)
        yield first, second


def _swaps_in_lmdb(db: Any, swaps: list[Swap]) -> Loop:
    for one, other in swaps:
        with db.begin(write=True) as transaction:
            first, second = transaction.get(one), transaction.get(other)
            transaction.put(one, second)
            transaction.put(other, first)
        yield first, second


def _swaps_in_sqlite(db: Any, swaps: list[Swap]) -> Loop:
    execute = db.cursor().execute
    for one, other in swaps:
        with db:
            first, second = execute(SELECT, (one,)).get, execute(SELECT, (other,)).get
            execute(UPDATE, (second, one))
            execute(UPDATE, (first, other))
        yield first, second


SNAPSHOTS: dict[str, Callable[[Any, list[bytes]], Loop]] = {
    OURS: _snapshots_of_keyrange,
    Lmdb.name: _snapshots_of_lmdb,
    RocksDb.name: _snapshots_of_rocksdb,
    LevelDb.name: _snapshots_of_leveldb,
    Sqlite.name: _snapshots_of_sqlite,
}
# LevelDB has no transactions, and RocksDB's binding offers none.
SWAPS: dict[str, Callable[[Any, list[Swap]], Loop]] = {
    OURS: _swaps_in_keyrange,
    Lmdb.name: _swaps_in_lmdb,
    Sqlite.name: _swaps_in_sqlite,
}


def _own_keys(engine: Contender, keys: Sequence[bytes]) -> list[bytes]:
    return list(map(fresh, keys)) if engine.name == OURS else prefixing.keys_of((0, key) for key in keys)


def _snapshots(engine: Contender, keys: Sequence[bytes]) -> Loop:
    return SNAPSHOTS[engine.name](engine.db, _own_keys(engine, keys))


def _swaps(engine: Contender, keys: Sequence[bytes]) -> Loop:
    own = _own_keys(engine, keys)
    return SWAPS[engine.name](engine.db, list(zip(own[::2], own[1::2], strict=True)))


def run(plan: Plan) -> Iterator[Race]:
    chance, rows = random.Random(0), sorted(random_rows(plan.scaled(ROWS), 0))

    def keys(count: int) -> list[bytes]:
        return [key for key, _ in chance.choices(rows, k=count)]

    with lined_up(plan, SHAPE) as lineup:
        lineup.load([rows])
        lineup.compare_contents()
        yield lineup.race(Workload("Snapshot and get", plan.scaled(50_000), keys, _snapshots))
        able = Lineup(plan, SHAPE, [engine for engine in lineup.engines if engine.name in SWAPS])
        name, count = "Transaction of 2 gets and 2 puts", plan.scaled(100_000)
        workload = Workload(name, count, lambda count: keys(2 * count), _swaps, writes=True, churns=True)
        trial = able.trial(workload)
        able.compare_contents()
        yield able.race(workload, trial)
    yield records.update(plan)
