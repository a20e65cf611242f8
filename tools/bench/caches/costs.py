"""What one of keyrange's writes costs in another, with the flushing and merging that each leads to."""

from collections.abc import Callable, Iterable
from typing import Any

import keyrange
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import ONE, OTHER, Figure, compared, with_spread
from keyrange.tools.bench.rounds import paired
from keyrange.tools.bench.timing import Loop, collecting_new_objects, is_keyrange_busy, once, wait_while

# Microseconds a write with its share of the flush and the merges, and without.
Cost = tuple[float, float]


def putting(table: keyrange.Table[Any, Any], rows: Iterable[tuple[Any, Any]]) -> Loop:
    for key, value in rows:
        table.put(key, value)
        yield None


def until_flushed(store: keyrange.Store, loop: Loop) -> tuple[Cost, list[Any]]:
    """The cost of the loop's steps, and their answers."""
    answers: list[Any] = []
    wait_while(is_keyrange_busy)
    with collecting_new_objects():
        calls = once(lambda: answers.extend(loop))
        whole = calls + once(store.flush) + once(lambda: wait_while(is_keyrange_busy))
    return (whole / len(answers), calls / len(answers)), answers


def cost_ratio(plan: Plan, name: str, one: Callable[[], Cost], other: Callable[[], Cost]) -> Figure:
    say(f"caches: {name}")
    whole, calls = paired(plan, one, other, totals=True)
    # A flush that costs both sides the same brings the ratio nearer to 1 than a caller finds it.
    return compared(name, whole).noting(f"the calls without their flush: {with_spread(calls.ratio(ONE, OTHER))}")
