"""Synced puts from many threads, which an engine can serve with fewer syncs than puts."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from keyrange.tools.bench.datasets import random_rows
from keyrange.tools.bench.engines.contender import Contender, Put
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lineup import Workload, lined_up
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.requests import SHAPE
from keyrange.tools.bench.results import Race
from keyrange.tools.bench.timing import (
    Loop,
    drain,
)

THREADS = 32


def _from_threads(engine: Contender, rows: Sequence[Put]) -> Loop:
    """The threads are waiting before the clock starts. The loop's one step lets them go, and waits for the last."""
    loops = [engine.puts(rows[first::THREADS]) for first in range(THREADS)]
    pool, start = ThreadPoolExecutor(THREADS), threading.Event()

    def write(loop: Loop) -> None:
        start.wait()
        drain(loop)

    writers = [pool.submit(write, loop) for loop in loops]

    def together() -> Loop:
        with pool:
            start.set()
            yield [writer.result() for writer in writers]

    return together()


def run(plan: Plan) -> Iterator[Race]:
    seeds = itertools.count()

    def new_rows(count: int) -> list[Put]:
        return [(0, key, value) for key, value in random_rows(count, next(seeds))]

    name, count = f"Synced puts from {THREADS} threads, a put", plan.scaled(16_000, least=THREADS)
    workload = Workload(name, count, new_rows, _from_threads, writes=True, stepwise=False, answers=False)
    # Threads cannot share a statement in SQLite, and its connections sync one after another, as LMDB's writers do.
    with lined_up(plan, SHAPE, [Lmdb, RocksDb, LevelDb]) as lineup:
        for engine in lineup.engines:
            engine.reopen(sync=True)
        trial = lineup.trial(workload)
        lineup.compare_contents()
        yield lineup.race(workload, trial)
