"""The suite `growth`: what ten times as much of some work costs, in the CPU time of the whole process.

works  The kinds of work, each of which could cost the square of its size.
"""

import time
from collections.abc import Iterator
from functools import partial

import keyrange
from keyrange.tools.bench.growth.works import WORKS, Work
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.timing import DisagreementError


def _milliseconds(plan: Plan, name: str, prepare: Work, size: int) -> float:
    with plan.scratch("growth") as folder, keyrange.open(folder, sync=False) as store:
        work, started = prepare(store, size), time.process_time()
        if not work():
            raise DisagreementError(f"a wrong answer in: {name}")
        return (time.process_time() - started) * 1000


def run(plan: Plan) -> Iterator[Figure]:
    for name, prepare, full_size in WORKS:
        say(f"growth: {name}")
        size = plan.scaled(full_size, least=10)
        small, large = (partial(_milliseconds, plan, name, prepare, each) for each in (size, 10 * size))
        yield duel(plan, f"{name}: {10 * size:,} ÷ {size:,}", large, small, "ms", warm_up=False)
