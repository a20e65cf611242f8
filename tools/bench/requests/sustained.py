"""Random rows into one table without a pause: the writer's worst stall, and reads of what that leaves."""

import random
import statistics
import time
from collections.abc import Iterator
from functools import partial

from keyrange.tools.bench.datasets import Address, Pair, random_rows
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Contender
from keyrange.tools.bench.engines.lineup import Workload, lined_up
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.engines.sqlite import Sqlite
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.requests import SHAPE
from keyrange.tools.bench.results import Race
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import collecting_new_objects, drain, each_step, once

BATCH = 100


def _flat_out(engine: Contender, batches: list[Batch], rates: list[float]) -> tuple[float, float]:
    """A row's time until all is flushed and merged, and the longest call. `rates` is told the rows a second."""
    engine.start_empty()
    loop = engine.batches(batches)
    with collecting_new_objects():
        times = each_step(loop)
    rows, finishing = BATCH * len(batches), once(engine.finish)
    rates.append(rows * 1e6 / sum(times))
    engine.close()
    return (sum(times) + finishing) / rows, max(times)


def _paced(engine: Contender, batches: list[Batch], rate: float) -> float:
    """The longest call. A writer that has fallen behind its schedule makes no pauses until it has caught up."""
    engine.start_empty()
    loop, clock, worst = engine.batches(batches), time.perf_counter, 0.0
    with collecting_new_objects():
        first = clock()
        for done in range(len(batches)):
            if (early := first + done * BATCH / rate - clock()) > 0:
                time.sleep(early)
            started = clock()
            next(loop)
            worst = max(worst, clock() - started)
    engine.finish()
    engine.close()
    return worst * 1e6


def _stalls(plan: Plan, batches: list[Batch]) -> Iterator[Race]:
    with lined_up(plan.with_few_rounds(), SHAPE, [RocksDb]) as lineup:
        say("requests: sustained writes, flat out")
        rates: dict[str, list[float]] = {engine.name: [] for engine in lineup.engines}
        turns = {engine.name: partial(_flat_out, engine, batches, rates[engine.name]) for engine in lineup.engines}
        times, stalls = Contest(lineup.plan, turns).play()
        yield Race.of(f"Sustained writes in batches of {BATCH}, a row", SHAPE, times)
        yield Race.of("Worst stall of that writer, flat out", SHAPE, stalls)
        if RocksDb.name in rates:
            say("requests: sustained writes, paced")
            rate = statistics.median(rates[RocksDb.name])
            paced = {engine.name: partial(_paced, engine, batches, rate) for engine in lineup.engines}
            (stalls,) = Contest(lineup.plan, paced).play()
            yield Race.of(f"Worst stall at RocksDB's rate, {rate:,.0f} rows a second", SHAPE, stalls)


def _reads(plan: Plan, rows: list[Pair], batches: list[Batch]) -> Iterator[Race]:
    chance, in_order = random.Random(0), [sorted(rows)]

    def starts(count: int) -> list[Address]:
        return [(0, key) for key, _ in chance.choices(rows, k=count)]

    with lined_up(plan, SHAPE) as lineup:
        prefixed = prefixing.rows_of(in_order)
        for engine in lineup.engines:
            # A B-tree has nothing pending after writes, and is at its best when loaded in key order.
            if isinstance(engine, Lmdb | Sqlite):
                engine.loader(in_order, prefixed, in_order=True)()
                engine.reopen()
            else:
                drain(engine.batches(batches))
            engine.hold_still()
        lineup.compare_contents()
        after = f"after {len(rows):,} such writes"
        yield lineup.race(Workload(f"Random get {after}", plan.scaled(100_000), starts, lambda each, at: each.gets(at)))
        yield lineup.race(
            Workload(f"Scan of 10 {after}", plan.scaled(30_000), starts, lambda each, at: each.scans_up(at, 10))
        )


def run(plan: Plan) -> Iterator[Race]:
    rows = list(random_rows(plan.rows // BATCH * BATCH, 0))
    batches: list[Batch] = [(0, rows[at : at + BATCH]) for at in range(0, len(rows), BATCH)]
    yield from _stalls(plan, batches)
    yield from _reads(plan, rows, batches)
