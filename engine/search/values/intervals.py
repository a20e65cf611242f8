"""Sets of ordered values, as sorted intervals that do not overlap."""

from operator import itemgetter

from keyrange.encoding.codec import successor
from keyrange.limits import INDEXED_SIZE
from keyrange.records.fields import TYPE_CODES, indexed_value
from keyrange.search.tuning import FEW_VALUES
from keyrange.search.values.entries import filed_under

ValueRanges = list[tuple[bytes, bytes | None]]

ALL: ValueRanges = [(b"", None)]
TAGS = TYPE_CODES["tags"]
TEXTUAL = TYPE_CODES["text"], TYPE_CODES["bytes"], TAGS


def starting_with(prefixes: list[bytes]) -> ValueRanges:
    return [(prefix, successor(prefix)) for prefix in sorted(set(prefixes))]


def onwards(start: bytes | None) -> ValueRanges:
    return [] if start is None else [(start, None)]


def from_sort_key(type: int, after: bytes, descending: bool) -> ValueRanges:
    """The values from that of a match's first sort key on, as far as an index has them. It must not be null."""
    key = after[1 : 1 + INDEXED_SIZE]
    value = indexed_value(type, bytes(255 - byte for byte in key) if descending else key)
    return [(b"", successor(value)) if descending else (value, None)]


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


def is_one_value(type: int, start: bytes, stop: bytes | None) -> bool:
    """Whether an interval has a single value of a column of this type."""
    # The ordered form of text ends with two zeros, which it has nowhere else. The others have a fixed size.
    is_whole = start.endswith(b"\0\0") if type in TEXTUAL else len(start) == (1 if type == TYPE_CODES["bool"] else 8)
    return is_whole and stop == successor(start)


def are_few_values(type: int, bounds: ValueRanges) -> bool:
    """Whether there are a few intervals, each of one value. The entries of each then come in the order of their ids."""
    if len(bounds) == 1:
        return is_one_value(type, *bounds[0])
    # Long values may be joined into one interval.
    return len(bounds) <= FEW_VALUES and all(
        len(low) < INDEXED_SIZE and is_one_value(type, low, high) for low, high in bounds
    )


def are_told_apart(bounds: ValueRanges) -> bool:
    """Whether the start of a value, which is all that an index has, tells if it is within the bounds."""
    for start, stop in bounds:
        if len(start) >= INDEXED_SIZE or (stop is not None and len(stop) >= INDEXED_SIZE):
            return False
    return True


def in_index(bounds: ValueRanges, hashed: bool) -> ValueRanges:
    """The bounds as an index needs them. It has only the start of a long value, so they may widen and merge."""
    widened: ValueRanges = []
    for start, stop in bounds:
        if hashed and len(start) >= INDEXED_SIZE and is_one_value(TEXTUAL[0], start, stop):
            start = filed_under(start, True)
            widened.append((start, successor(start)))
        elif stop is not None and len(stop) > INDEXED_SIZE:
            widened.append((start[:INDEXED_SIZE], successor(stop[:INDEXED_SIZE])))
        else:
            widened.append((start[:INDEXED_SIZE], stop))
    return widened if len(widened) < 2 else _union(widened)


def _union(bounds: ValueRanges) -> ValueRanges:
    joined: ValueRanges = []
    for start, stop in sorted(bounds, key=itemgetter(0)):
        if joined and ((last_stop := joined[-1][1]) is None or start < last_stop):
            start, earlier = joined.pop()
            stop = None if earlier is None or stop is None else max(earlier, stop)
        joined.append((start, stop))
    return joined
