"""Vector search beside faiss and sqlite-vec, and what shards cost and gain."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import keyrange
from keyrange import Column
from keyrange.tools.bench.datasets import VALUE_SIZE, fresh, random_rows
from keyrange.tools.bench.engines.sqlite import open_sqlite
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import (
    Figure,
    missing,
)
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.timing import (
    Call,
    DisagreementError,
    each_time,
    mean_time,
)

DIMS, TOP = 384, 10

Search = Callable[[Any], list[int]]


def run(plan: Plan) -> Iterator[Figure]:
    for step in _vectors, _two_writers, _gets:
        say(f"shards: {step.__name__.strip('_').replace('_', ' ')}")
        with plan.scratch("shards") as folder:
            yield from step(plan, folder)


def _faiss(vectors: Any) -> Search:
    import faiss

    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatIP(DIMS)
    index.add(vectors)
    return lambda query: list(index.search(query[None], TOP)[1][0])


def _sqlite_vec(db: Any, vectors: Any) -> Search:
    import sqlite_vec

    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    with db:
        # For unit vectors this ranks as the dot product does, and it is the extension's quickest metric.
        db.execute(f"create virtual table things using vec0(vector float[{DIMS}] distance_metric=l2)")
        db.executemany("insert into things(rowid, vector) values (?, ?)", enumerate(map(bytes, vectors)))
    db.execute("pragma wal_checkpoint(truncate)").fetchall()
    sql = f"select rowid from things where vector match ? and k = {TOP} order by distance"
    return lambda query: [id for (id,) in db.execute(sql, (bytes(query),))]


def _vectors(plan: Plan, folder: Path) -> Iterator[Figure]:
    if not all(map(find_spec, ("faiss", "sqlite_vec", "apsw"))):
        yield missing("faiss or sqlite-vec", 'they need pip install ".[bench]"')
        return
    drawn = np.random.default_rng(0).standard_normal((plan.scaled(100_000) + 20, DIMS), np.float32)
    queries, vectors = np.split(drawn / np.linalg.norm(drawn, axis=1, keepdims=True), [20])
    with keyrange.open(folder / "store") as store, closing(open_sqlite(str(folder / "vectors.db"), sync=False)) as db:
        things = store.tenant("one").create_collection("things", [Column("vector", "vector", dims=DIMS, metric="dot")])
        things.load((str(id), {"vector": vector}) for id, vector in enumerate(vectors))
        store.compact()
        searches: list[Search] = [
            lambda query: [int(hit.id) for hit in things.search(vector=query)],
            _faiss(vectors),
            _sqlite_vec(db, vectors),
        ]
        for query in queries:
            if any(search(query) != list(np.argsort(-(vectors @ query))[:TOP]) for search in searches):
                raise DisagreementError("a vector search answered differently from brute force")

        def median_ms(search: Search) -> float:
            return statistics.median(each_time([(search, (query,)) for query in queries])) / 1000

        ours, *peers = (partial(median_ms, search) for search in searches)
        for name, peer in zip(("faiss's flat search", "sqlite-vec"), peers, strict=True):
            yield duel(
                plan, f"Top {TOP} of {len(vectors):,} × {DIMS} vectors ÷ {name}", ours, peer, "ms", warm_up=False
            )


def _write(folder: Path, tenant: str, start: float, seconds: float) -> float:
    """Returns the puts a second."""
    with keyrange.open_sharded(folder, sync=False) as store:
        put, value, done = store.tenant(tenant).table("rows").put, bytes(VALUE_SIZE), 0
        time.sleep(max(0, start - time.time()))
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            for number in range(done, done := done + 1000):
                put(b"%d" % (number * 7919 % 100_000), value)
    return done / elapsed


def _two_writers(plan: Plan, folder: Path) -> Iterator[Figure]:
    with keyrange.open_sharded(folder, 2) as store:
        tenants = [next(name for name in map(str, count()) if store.shard_of(name) == shard) for shard in range(2)]
    with process_pool(2) as pool:
        list(pool.map(time.sleep, [0.3, 0.3]))

        def rate(writers: int) -> float:
            write = partial(_write, folder, start=time.time() + 0.1, seconds=plan.scaled(3000, 20) / 1000)
            return sum(pool.map(write, tenants[:writers]))

        name = "Two writer processes on different shards ÷ one"
        yield duel(plan, name, partial(rate, 2), partial(rate, 1), "puts a second")


def _gets(plan: Plan, folder: Path) -> Iterator[Figure]:
    pairs = list(random_rows(plan.rows // 4, 0))
    keys = [key for key, _ in random.Random(0).choices(pairs, k=plan.scaled(100_000))]
    with keyrange.open_sharded(folder / "sharded") as sharded, keyrange.open(folder / "plain") as plain:
        calls: list[list[Call]] = []
        for store in sharded, plain:
            table = store.tenant("one").table("rows")
            table.load(pairs)
            store.compact()
            calls.append([(table.get, (fresh(key),)) for key in keys])
        through, direct = (partial(mean_time, each) for each in calls)
        yield duel(plan.with_more_rounds(4), "A get on a sharded store ÷ on a plain one", through, direct)
