"""What a small tenant notices of its neighbours."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure, compared
from keyrange.tools.bench.rounds import duel, paired
from keyrange.tools.bench.timing import Call, each_time, is_keyrange_busy, mean_time, once, p99, wait_while

SMALL = list(random_rows(1000, seed=0))
NEIGHBOURS = 10


def run(plan: Plan) -> Iterator[Figure]:
    with plan.scratch("isolation") as folder, keyrange.open(folder / "alone") as alone:
        with keyrange.open(folder / "crowded") as crowded:
            say("isolation: large neighbours")
            yield from _crowding(plan, alone, crowded)
        say("isolation: a busy neighbour")
        yield from _disturbance(plan, alone)
        say("isolation: dropping")
        yield _dropping(plan, folder / "drops")


def _small(store: keyrange.Store) -> keyrange.Table:
    return store.tenant("small").table("rows")


def _reads(store: keyrange.Store) -> dict[str, list[Call]]:
    table, keys = _small(store), [key for key, _ in random.Random(1).choices(SMALL, k=5000)]

    def scan(key: bytes) -> object:
        return list(table.scan(key, limit=100))

    return {"get": [(table.get, (key,)) for key in keys], "scan": [(scan, (key,)) for key in keys[:500]]}


def _crowding(plan: Plan, alone: keyrange.Store, crowded: keyrange.Store) -> Iterator[Figure]:
    crowded.load(
        (crowded.tenant(f"neighbour {seed}").table("rows"), random_rows(plan.rows, seed)) for seed in range(NEIGHBOURS)
    )
    for store in alone, crowded:
        _small(store).load(SMALL)
        store.compact()

    def read(store: keyrange.Store, work: str) -> float:
        # Made anew for each turn, so that neither store keeps a lucky layout of the calls in memory.
        calls = _reads(store)[work]
        mean_time(calls)
        return mean_time(calls)

    for work in _reads(alone):
        name = f"A 1,000-row tenant's {work} beside {NEIGHBOURS * plan.rows:,} rows ÷ alone"
        yield duel(plan.with_more_rounds(10), name, partial(read, crowded, work), partial(read, alone, work))


def _load_neighbour(path: str, rows: int, *, compact: bool) -> None:
    with keyrange.open(path, auto_compact=False) as store:
        for seed in range(2):
            store.tenant("neighbour").table("rows").load(random_rows(rows, seed))
        if compact:
            store.compact()


def _tails(reads: dict[str, list[Call]], going: Callable[[], bool]) -> tuple[float, ...]:
    times: dict[str, list[float]] = {work: [] for work in reads}
    while True:
        for work, calls in reads.items():
            times[work] += each_time(calls)
        if not going():
            return tuple(map(p99, times.values()))


def _disturbance(plan: Plan, store: keyrange.Store) -> Iterator[Figure]:
    reads = _reads(store)

    def settle() -> None:
        """So that the end of one turn's work is not measured in the next, least of all in an idle one."""
        wait_while(is_keyrange_busy)
        end = time.monotonic() + plan.scaled(200) / 1000
        _tails(reads, lambda: time.monotonic() < end)

    def idle() -> tuple[float, ...]:
        settle()
        end = time.monotonic() + plan.scaled(1500) / 1000
        return _tails(reads, lambda: time.monotonic() < end)

    def busy(start: Callable[[], Future[Any]]) -> tuple[float, ...]:
        neighbour = start()
        tails = _tails(reads, lambda: not neighbour.done())
        neighbour.result()
        return tails

    def in_a_process() -> Future[Any]:
        settle()
        return process.submit(_load_neighbour, store.path, plan.rows, compact=True)

    def in_a_thread() -> Future[Any]:
        process.submit(_load_neighbour, store.path, plan.rows, compact=False).result()
        # No waiting here: a merge that this process starts by itself would take the work away.
        return thread.submit(store.compact)

    with process_pool(1) as process, ThreadPoolExecutor(1) as thread:
        # The process is started, and the neighbour has its rows, before the first turn of either kind.
        in_a_process().result()
        for start, beside in (
            (in_a_process, "another process loads and compacts"),
            (in_a_thread, "a thread of its process compacts"),
        ):
            for work, tails in zip(reads, paired(plan, partial(busy, start), idle, warm_up=False), strict=True):
                yield compared(f"Its {work} p99 while {beside} ÷ idle", tails)


def _dropping(plan: Plan, path: Path) -> Figure:
    large = plan.scaled(5_000_000)
    with keyrange.open(path, auto_compact=False) as store:

        def drop(rows: int) -> float:
            # The small tenant is dropped after the same work, so that both find the caches equally cold.
            store.load((store.tenant(str(size)).table("rows"), random_rows(size, 0)) for size in (large, 5))
            elapsed = once(lambda: store.drop_tenant(str(rows)))
            store.drop_tenant(str(5 if rows == large else large))
            store.compact()
            return elapsed

        name = f"Dropping a tenant of {large:,} rows ÷ one of 5"
        return duel(plan.with_few_rounds(), name, lambda: drop(large), lambda: drop(5), warm_up=False).noting("synced")
