"""`increment` beside diskcache and Redis; and it, `compare_and_set` and `append` in puts on the same table."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import keyrange
from keyrange.tools.bench.caches.costs import Cost, cost_ratio, putting, until_flushed
from keyrange.tools.bench.caches.rivals import (
    HOUR,
    Rival,
    against_each,
    installed_rivals,
    opened,
    require_answers,
    timed,
)
from keyrange.tools.bench.datasets import VALUE_SIZE, fresh
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Figure, Result
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import drain

COUNTERS = 10_000
# The calls in a turn beside the peers, and in one of keyrange against itself.
RACED_CALLS, CALLS = 20_000, 100_000
TTLS = {"without a ttl": None, "with a ttl": HOUR}


class Counters:
    """The numbers that an engine should hold."""

    def __init__(self, plan: Plan) -> None:
        self._chance = random.Random(0)
        self.numbers = {self._chance.randbytes(16): 0 for _ in range(plan.scaled(COUNTERS))}

    def draw(self, count: int) -> list[tuple[bytes, int]]:
        """Keys at random, each with its number once that has been raised by one."""
        steps = []
        for key in self._chance.choices(list(self.numbers), k=count):
            self.numbers[key] += 1
            steps.append((fresh(key), self.numbers[key]))
        return steps


def _beside_peers(plan: Plan, title: str, ttl: float | None) -> Iterator[Result]:
    work, counters, steps = f"Increment {title}", Counters(plan), list[tuple[bytes, int]]()

    def draw() -> None:
        steps[:] = counters.draw(plan.scaled(RACED_CALLS))

    def turn(rival: Rival) -> float:
        loop = rival.increments([fresh(key) for key, _ in steps])
        microseconds, answers = timed(rival, loop, rival.reclaim, rival.catch_up)
        require_answers(rival.name, work, answers, [number for _, number in steps])
        return microseconds

    say(f"caches: {work}")
    with opened(plan, installed_rivals(), ttl, counters=True) as rivals:
        for rival in rivals:
            # Only a put gives a peer's counter its expiry, which increments then keep.
            timed(rival, rival.puts(list(counters.numbers.items())), rival.catch_up)
        turns = {rival.name: partial(turn, rival) for rival in rivals}
        yield from against_each(work, *Contest(plan, turns, totals=True, before_round=draw).play())


def _counting(plan: Plan, store: keyrange.Store, title: str, ttl: float | None) -> Iterator[Figure]:
    table: keyrange.Table[bytes, Any] = store.tenant("one").table(title, values="msgpack", ttl=ttl)
    counters, calls = Counters(plan), plan.scaled(CALLS)
    drain(putting(table, counters.numbers.items()))

    def checked(work: str, outcome: tuple[Cost, list[Any]], expected: Sequence[object]) -> Cost:
        cost, answers = outcome
        require_answers(OURS, work, (answers, dict(table.scan())), (expected, counters.numbers))
        return cost

    def put() -> Cost:
        return checked("put", until_flushed(store, putting(table, counters.draw(calls))), [None] * calls)

    def increment() -> Cost:
        steps = counters.draw(calls)
        loop = (table.increment(key) for key, _ in steps)
        return checked("increment", until_flushed(store, loop), [number for _, number in steps])

    def swap() -> Cost:
        swaps = [(key, number - 1, number) for key, number in counters.draw(calls)]
        loop = (table.compare_and_set(key, old, new) for key, old, new in swaps)
        return checked("compare_and_set", until_flushed(store, loop), [True] * calls)

    yield cost_ratio(plan, f"`increment` ÷ a put, {title}", increment, put)
    if ttl is None:
        yield cost_ratio(plan, "`compare_and_set` ÷ a put", swap, put)


def _appending(plan: Plan, store: keyrange.Store) -> Figure:
    table, chance, last = store.tenant("one").table("events", keys=int), random.Random(0), 0

    def turn(*, appends: bool) -> Cost:
        nonlocal last
        rows = [(last + step, chance.randbytes(VALUE_SIZE)) for step in range(1, plan.scaled(CALLS) + 1)]
        cost, keys = until_flushed(
            store, (table.append(value) for _, value in rows) if appends else putting(table, rows)
        )
        require_answers(OURS, "append", list(table.scan(last + 1)), rows)
        require_answers(OURS, "append", keys, [key if appends else None for key, _ in rows])
        last += len(rows)
        return cost

    return cost_ratio(
        plan, "`append` ÷ a put of the next key", partial(turn, appends=True), partial(turn, appends=False)
    )


def run(plan: Plan) -> Iterator[Result]:
    for title, ttl in TTLS.items():
        yield from _beside_peers(plan, title, ttl)
        with plan.scratch("counters") as path, keyrange.open(path, sync=False) as store:
            yield from _counting(plan, store, title, ttl)
    with plan.scratch("events") as path, keyrange.open(path, sync=False) as store:
        yield _appending(plan, store)
