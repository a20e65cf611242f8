"""Looking a tenant up in every request, and creating tenants. The peers build their keys in each request too."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import VALUE_SIZE, Address, Pair, fresh
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lineup import Workload, lined_up, require_agreement
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.engines.sqlite import INSERT, SELECT, Sqlite
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.requests import SHAPE, handles, records
from keyrange.tools.bench.results import OURS, Race, Result
from keyrange.tools.bench.timing import (
    Loop,
    drain,
)

FEW, MANY = 1000, 50_000
KEYS = [b"key%03d" % number for number in range(10)]
# What stands between the tenant and the key in a peer's one key space.
TABLE = b"\0rows\0"

# A tenant's name and a key, or its rows.
Gets = list[tuple[str, bytes]]
Tenants = list[tuple[str, list[Pair]]]


def _get_from_keyrange(store: keyrange.Store, gets: Gets) -> Loop:
    for tenant, key in gets:
        yield store.tenant(tenant).table("rows").get(key)


def _get_from_lmdb(db: Any, gets: Gets) -> Loop:
    for tenant, key in gets:
        with db.begin() as reader:
            value = reader.get(tenant.encode() + TABLE + key)
        yield value


def _get_from_rocksdb(db: Any, gets: Gets) -> Loop:
    for tenant, key in gets:
        yield db[tenant.encode() + TABLE + key]


def _get_from_leveldb(db: Any, gets: Gets) -> Loop:
    for tenant, key in gets:
        yield db.get(tenant.encode() + TABLE + key)


def _get_from_sqlite(db: Any, gets: Gets) -> Loop:
    execute = db.cursor().execute
    for tenant, key in gets:
        yield execute(SELECT, (tenant.encode() + TABLE + key,)).get


def _create_in_keyrange(store: keyrange.Store, tenants: Tenants) -> Loop:
    for tenant, pairs in tenants:
        store.tenant(tenant).table("rows").put_many(pairs)
        yield None


def _create_in_lmdb(db: Any, tenants: Tenants) -> Loop:
    for tenant, pairs in tenants:
        prefix = tenant.encode() + TABLE
        with db.begin(write=True) as writer:
            writer.cursor().putmulti([(prefix + key, value) for key, value in pairs])
        yield None


def _create_in_rocksdb(db: Any, tenants: Tenants) -> Loop:
    from rocksdict import WriteBatch

    for tenant, pairs in tenants:
        prefix, batch = tenant.encode() + TABLE, WriteBatch(raw_mode=True)
        for key, value in pairs:
            batch[prefix + key] = value
        yield db.write(batch)


def _create_in_leveldb(db: Any, tenants: Tenants) -> Loop:
    for tenant, pairs in tenants:
        prefix = tenant.encode() + TABLE
        with db.write_batch() as batch:
            for key, value in pairs:
                batch.put(prefix + key, value)
        yield None


def _create_in_sqlite(db: Any, tenants: Tenants) -> Loop:
    for tenant, pairs in tenants:
        prefix = tenant.encode() + TABLE
        with db:
            db.executemany(INSERT, [(prefix + key, value) for key, value in pairs])
        yield None


LOOPS: dict[str, tuple[Callable[[Any, Gets], Loop], Callable[[Any, Tenants], Loop]]] = {
    OURS: (_get_from_keyrange, _create_in_keyrange),
    Lmdb.name: (_get_from_lmdb, _create_in_lmdb),
    RocksDb.name: (_get_from_rocksdb, _create_in_rocksdb),
    LevelDb.name: (_get_from_leveldb, _create_in_leveldb),
    Sqlite.name: (_get_from_sqlite, _create_in_sqlite),
}


def _getting(engine: Contender, rows: Sequence[Address]) -> Loop:
    """Each name is a new string, as one parsed from a request is, so nothing has its hash yet."""
    return LOOPS[engine.name][0](engine.db, [(handles.tenant_name(tenant), fresh(key)) for tenant, key in rows])


def _creating(engine: Contender, tenants: Sequence[int]) -> Loop:
    """No two values are alike, so that an answer from the wrong tenant is noticed."""
    rows = [[(key, (b"%d" % tenant + key).ljust(VALUE_SIZE)) for key in KEYS] for tenant in tenants]
    return LOOPS[engine.name][1](engine.db, list(zip(map(handles.tenant_name, tenants), rows, strict=True)))


def _creation(plan: Plan) -> Race:
    numbers = itertools.count()

    def new_tenants(count: int) -> list[int]:
        return list(itertools.islice(numbers, count))

    name = f"Creating a tenant with {len(KEYS)} rows"
    with lined_up(plan, SHAPE) as lineup:
        return lineup.race(Workload(name, plan.scaled(10_000), new_tenants, _creating, writes=True, answers=False))


def _lookups(plan: Plan) -> Iterator[Result]:
    chance, many = random.Random(0), plan.scaled(MANY, least=10)

    def requests(tenants: int, count: int) -> list[Address]:
        return [(chance.randrange(tenants), chance.choice(KEYS)) for _ in range(count)]

    with lined_up(plan, SHAPE) as lineup:
        for engine in lineup.engines:
            drain(_creating(engine, range(many)))
        lineup.compact()
        for tenants in plan.scaled(FEW, least=5), many:
            name = f"`tenant(x).table(y).get(k)`, {tenants:,} tenants"
            # A service that has run for a while has seen each of its tenants.
            everyone = [(tenant, KEYS[0]) for tenant in range(tenants)]
            require_agreement(name, {engine.name: list(_getting(engine, everyone)) for engine in lineup.engines})
            yield lineup.race(Workload(name, plan.scaled(50_000), partial(requests, tenants), _getting))
        yield handles.after_a_flush(plan, lineup.ours.db, many, KEYS)


def run(plan: Plan) -> Iterator[Result]:
    yield from _lookups(plan)
    yield records.lookup(plan)
    yield _creation(plan)
    if sys.platform == "linux":
        yield handles.memory(plan)
