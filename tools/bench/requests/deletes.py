"""Scans of a table from which nine rows in ten have been deleted, before any compaction has dropped them."""

import random
from collections.abc import Iterator, Sequence
from functools import partial

from keyrange.tools.bench.datasets import Address, random_rows
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.lineup import Workload, lined_up
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.requests import SHAPE
from keyrange.tools.bench.results import Race
from keyrange.tools.bench.timing import Loop

ROWS = 200_000


def _scans(count: int, engine: Contender, starts: Sequence[Address]) -> Loop:
    return engine.scans_up(starts, count)


def run(plan: Plan) -> Iterator[Race]:
    chance, rows = random.Random(0), sorted(random_rows(plan.scaled(ROWS), 0))
    addresses = [(0, key) for key, _ in rows]
    deleted = chance.sample(addresses, len(rows) * 9 // 10)

    def starts(count: int) -> list[Address]:
        return chance.choices(addresses, k=count)

    with lined_up(plan, SHAPE) as lineup:
        lineup.load([rows])
        for engine in lineup.engines:
            engine.hold_still()
            engine.delete(deleted)
        for where in "still in the log", "flushed":
            if where == "flushed":
                for engine in lineup.engines:
                    engine.finish()
            lineup.compare_contents()
            for count, scans in (10, 20_000), (100, 4000):
                name = f"Scan of {count}, nine rows in ten deleted, {where}"
                yield lineup.race(Workload(name, plan.scaled(scans), starts, partial(_scans, count)))
