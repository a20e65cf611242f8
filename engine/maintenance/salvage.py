"""Merging one table's layers when some of their blocks are damaged."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from keyrange.errors import CorruptionError
from keyrange.keyfile.intervals import Intervals
from keyrange.keyfile.reader import Range
from keyrange.keyfile.salvage import block_rows, blocks, filter_admits

RowVersion = tuple[bytes, bytes | None]


class Hole(NamedTuple):
    """Damaged blocks in a row: the keys that they could hold, and how many live rows they had.

    `after` and `before` are the nearest keys on either side that can be read, if there are any.
    """

    start: bytes
    stop: bytes | None
    rows: int
    after: bytes | None
    before: bytes | None = None


def _within(intervals: Sequence[tuple[bytes, bytes | None] | Hole], key: bytes) -> bool:
    index = bisect_right(intervals, key, key=lambda interval: interval[0])
    return index > 0 and ((stop := intervals[index - 1][1]) is None or key < stop)


class ReadableLayer:
    def __init__(self, rows: Iterable[RowVersion], masks: Intervals | None) -> None:
        self.rows = rows
        self._masks = masks.bounds() if masks else []

    def masks(self, key: bytes) -> bool:
        return _within(self._masks, key)

    def may_have_replaced(self, key: bytes) -> bool:
        return False


class DamagedRange(ReadableLayer):
    """A range with damaged blocks. `withheld` counts older rows left out because a hole may have replaced them."""

    def __init__(self, layer: Range) -> None:
        self._range = layer
        self.holes: list[Hole] = []
        self.withheld = 0
        sound, last_key, in_hole = [], None, False
        for index, (start, stop, count) in enumerate(blocks(layer)):
            try:
                rows = block_rows(layer, index)
            except CorruptionError:
                hole = self.holes.pop() if in_hole else Hole(start, stop, 0, last_key)
                self.holes.append(hole._replace(stop=stop, rows=hole.rows + count))
                in_hole = True
                continue
            if in_hole:
                self.holes[-1] = self.holes[-1]._replace(before=rows[0][0])
            sound.append(index)
            last_key, in_hole = rows[-1][0], False
        super().__init__((row for index in sound for row in block_rows(layer, index)), layer.masks)

    def may_have_replaced(self, key: bytes) -> bool:
        doubtful = _within(self.holes, key) and filter_admits(self._range, key)
        self.withheld += doubtful
        return doubtful


def live_rows(layers: Sequence[ReadableLayer]) -> Iterator[tuple[bytes, bytes]]:
    """The newest version of each key, unless it was deleted or a hole may hide a newer one.

    Layers come newest first.
    """

    def aged(age: int) -> Iterator[tuple[bytes, int, bytes | None]]:
        return ((key, age, value) for key, value in layers[age].rows)

    for key, versions in groupby(heapq.merge(*map(aged, range(len(layers)))), lambda version: version[0]):
        _, age, value = next(versions)
        newer = layers[:age]
        hidden = any(layer.masks(key) for layer in newer)
        if not (value is None or hidden or any(layer.may_have_replaced(key) for layer in newer)):
            yield key, value
