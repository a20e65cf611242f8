"""Sets of ordered values, as sorted intervals that do not overlap."""

from keyrange.encoding.codec import successor
from keyrange.limits import INDEXED_SIZE

ValueRanges = list[tuple[bytes, bytes | None]]

ALL: ValueRanges = [(b"", None)]


def starting_with(prefixes: list[bytes]) -> ValueRanges:
    return [(prefix, successor(prefix)) for prefix in sorted(set(prefixes))]


def onwards(start: bytes | None) -> ValueRanges:
    return [] if start is None else [(start, None)]


def intersection(first: ValueRanges, second: ValueRanges) -> ValueRanges:
    """Compares every pair of intervals. That is cheap, since only the operator `in` gives a long list."""
    if first is ALL:
        return second
    both: ValueRanges = []
    for start, stop in first:
        for other_start, other_stop in second:
            low = max(start, other_start)
            high = other_stop if stop is None else stop if other_stop is None else min(stop, other_stop)
            if high is None or low < high:
                both.append((low, high))
    return both


def in_index(bounds: ValueRanges) -> ValueRanges:
    """The bounds as an index needs them. It has only the start of a long value, so they may widen and merge."""
    widened: ValueRanges = []
    for start, stop in bounds:
        if stop is not None and len(stop) > INDEXED_SIZE:
            stop = successor(stop[:INDEXED_SIZE])
        start = start[:INDEXED_SIZE]
        if widened and ((last_stop := widened[-1][1]) is None or start < last_stop):
            start, earlier = widened.pop()
            stop = None if earlier is None or stop is None else max(earlier, stop)
        widened.append((start, stop))
    return widened
