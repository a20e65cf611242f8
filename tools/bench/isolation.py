"""What a small tenant notices of its neighbours."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.contender import Call
from keyrange.tools.bench.datasets import random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.timing import each_time, mean_time, medians_in_turns, once, p99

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
    for work, calls in _reads(alone).items():
        base, beside = medians_in_turns(
            10 * plan.rounds, partial(mean_time, calls), partial(mean_time, _reads(crowded)[work])
        )
        name = f"A 1,000-row tenant's {work} beside {NEIGHBOURS * plan.rows:,} rows ÷ alone"
        yield Figure(name, beside / base, "×", f"{number(beside)} µs against {number(base)} µs", at_most=1.2)


def _load_neighbour(path: str, rows: int, *, compact: bool) -> None:
    with keyrange.open(path, auto_compact=False) as store:
        for seed in range(2):
            store.tenant("neighbour").table("rows").load(random_rows(rows, seed))
        if compact:
            store.compact()


def _tail(calls: list[Call], going: Callable[[], bool]) -> float:
    times = each_time(calls)
    while going():
        times += each_time(calls)
    return p99(times)


def _idle_tail(calls: list[Call], seconds: float) -> float:
    end = time.monotonic() + seconds
    return _tail(calls, lambda: time.monotonic() < end)


def _disturbance(plan: Plan, store: keyrange.Store) -> Iterator[Figure]:
    with process_pool(1) as process, ThreadPoolExecutor(1) as thread:

        def in_a_process() -> Future[Any]:
            return process.submit(_load_neighbour, store.path, plan.rows, compact=True)

        def in_a_thread() -> Future[Any]:
            process.submit(_load_neighbour, store.path, plan.rows, compact=False).result()
            return thread.submit(store.compact)

        for work, calls in _reads(store).items():
            for start, beside, bound in (
                (in_a_process, "another process loads and compacts", 3),
                (in_a_thread, "a thread of its process compacts", None),
            ):
                idle, neighbour = _idle_tail(calls, plan.scaled(1000) / 1000), start()
                busy = _tail(calls, lambda: not neighbour.done())  # noqa: B023
                neighbour.result()
                detail = f"{number(busy)} µs against {number(idle)} µs"
                yield Figure(f"Its {work} p99 while {beside} ÷ idle", busy / idle, "×", detail, at_most=bound)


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

        few, many = medians_in_turns(min(3, plan.rounds), lambda: drop(5), lambda: drop(large))
    detail = f"{number(many)} µs against {number(few)} µs, synced"
    return Figure(f"Dropping a tenant of {large:,} rows ÷ one of 5", many / few, "×", detail)
