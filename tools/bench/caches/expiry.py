"""Puts and gets of rows that have a ttl, and puts while earlier rows expire, beside diskcache and Redis."""

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from functools import partial

from keyrange.tools.bench.caches.rivals import (
    HOUR,
    Rival,
    against_each,
    installed_rivals,
    opened,
    require_answers,
    require_rows,
    timed,
)
from keyrange.tools.bench.datasets import Pair, fresh, random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Result
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import DisagreementError, collecting_new_objects, drain

PUTS = GETS = 40_000
# keyrange sweeps every 1.5 s, so a turn among expiring rows must last for several times that.
TURN_MILLISECONDS, TTL_MILLISECONDS = 3500, 500
# Such a turn ends sooner if it has put this many rows. It looks at the clock, and tends, after each slice of them.
MOST_EXPIRING, SLICE = 3_000_000, 1000


def _lasting(plan: Plan) -> Iterator[Result]:
    chance, seeds = random.Random(0), itertools.count()
    stored, drawn = list[Pair](), list[Pair]()

    def draw_new() -> None:
        drawn[:] = random_rows(plan.scaled(PUTS), next(seeds))
        stored.extend(drawn)

    def draw_stored() -> None:
        drawn[:] = chance.choices(stored, k=plan.scaled(GETS))

    def put(rival: Rival) -> float:
        microseconds, _ = timed(rival, rival.puts([(fresh(key), fresh(value)) for key, value in drawn]), rival.catch_up)
        require_rows(rival, "puts with a ttl", drawn[::100])
        return microseconds

    def get(rival: Rival) -> float:
        microseconds, answers = timed(rival, rival.gets([fresh(key) for key, _ in drawn]))
        require_answers(rival.name, "gets with a ttl", answers, [value for _, value in drawn])
        return microseconds

    with opened(plan, installed_rivals(), HOUR) as rivals:
        say("caches: puts and gets with a ttl")
        turns = {rival.name: partial(put, rival) for rival in rivals}
        yield from against_each("Put with a ttl", *Contest(plan, turns, totals=True, before_round=draw_new).play())
        turns = {rival.name: partial(get, rival) for rival in rivals}
        yield from against_each("Get with a ttl", *Contest(plan, turns, before_round=draw_stored).play())


def _among_expiring(plan: Plan, kind: type[Rival], slices: Sequence[Sequence[Pair]]) -> float:
    """Microseconds a put into an empty cache, with all the work until every row has expired and been deleted.

    Turns have the same length and not the same number of puts, or else a quick engine's would end before a row expired.
    """
    seconds, ttl, done = plan.scaled(TURN_MILLISECONDS) / 1000, plan.scaled(TTL_MILLISECONDS) / 1000, 0
    with opened(plan, [kind], ttl) as (rival,):
        with collecting_new_objects():
            started = time.perf_counter()
            for rows in slices:
                drain(rival.puts(rows))
                rival.tend()
                done += len(rows)
                if (work := time.perf_counter() - started) > seconds:
                    break
        # Waiting for the last rows to expire is no work, but what the engine does meanwhile is.
        before = rival.cpu_seconds()
        time.sleep(ttl + 0.002)
        work += rival.cpu_seconds() - before
        require_answers(rival.name, "expired rows", list(rival.gets([slices[0][0][0], rows[-1][0]])), [None, None])
        work += rival.delete_expired()
        if rival.holds_rows():
            raise DisagreementError(f"{rival.name} has not deleted its expired rows")
        rival.sync()
    return work * 1e6 / done


def _expiring(plan: Plan) -> Iterator[Result]:
    say("caches: puts while rows expire")
    chance, size = random.Random(0), plan.scaled(SLICE, least=10)
    # The slices share their values, to spare memory.
    values = [value for _, value in random_rows(size, 0)]
    slices = [[(chance.randbytes(16), value) for value in values] for _ in range(plan.scaled(MOST_EXPIRING) // size)]
    turns = {kind.name: partial(_among_expiring, plan, kind, slices) for kind in installed_rivals()}
    yield from against_each("Put while rows expire", *Contest(plan.with_few_rounds(), turns, totals=True).play())


def run(plan: Plan) -> Iterator[Result]:
    yield from _lasting(plan)
    yield from _expiring(plan)
