"""The access paths of indexes on one column."""

from keyrange.encoding.codec import successor
from keyrange.layers.layer import Layer
from keyrange.records.reading import Reading
from keyrange.search.contract import AccessPath
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.tuning import ESTIMATED_INTERVALS, FETCH_COST
from keyrange.search.values.entries import HAS_VALUE
from keyrange.search.values.indexes import ValueIndex
from keyrange.search.values.intervals import TAGS, ValueRanges, are_few_values, from_sort_key, in_index, intersection
from keyrange.search.values.walk import add_ids, intersect, walk_values
from keyrange.search.values.where import Scans


def estimate_within(entries: Layer, keys: ValueRanges) -> int:
    sample = keys[:: len(keys) // ESTIMATED_INTERVALS + 1]
    return sum([entries.estimate(start, stop) for start, stop in sample]) * len(keys) // (len(sample) or 1)


class ValueScans(AccessPath):
    """`decides` says that the entries within the bounds are just the matches of the whole `where`."""

    __slots__ = "_reading", "decides", "ordered", "repeats", "scans"
    driver = "index"

    def __init__(self, reading: Reading, scans: Scans, decides: bool = False) -> None:
        self._reading, self.scans, self.ordered = reading, scans, False
        # A record is filed under each of its tags.
        self.repeats = len(scans) > 1 or (bool(scans) and scans[0][0].types[0] == TAGS and not self.has_one_value())
        self.decides = decides and not self.repeats

    def has_one_value(self) -> bool:
        """If so, its entries are in the order of their ids."""
        if len(self.scans) != 1:
            return False
        ((index, bounds),) = self.scans
        return len(bounds) == 1 and are_few_values(index.types[0], bounds)

    @property
    def columns(self) -> str:
        return ", ".join(dict.fromkeys(index.label for index, _ in self.scans))

    def _keys(self) -> list[tuple[ValueIndex, Layer, ValueRanges]]:
        layer = self._reading.layer
        return [(index, layer(index.number), in_index(bounds, index.is_hashed)) for index, bounds in self.scans]

    def estimate(self) -> int:
        return sum([estimate_within(entries, keys) for _, entries, keys in self._keys()])

    def cost(self, estimate: int, alone: bool) -> int:
        return estimate if alone and self.decides else estimate * FETCH_COST

    def count(self) -> int:
        return sum(entries.count(start, stop) for _, entries, keys in self._keys() for start, stop in keys)

    def bitmap(self) -> IdBitmap:
        def fill(bitmap: IdBitmap) -> None:
            for index, entries, keys in self._keys():
                add_ids(bitmap, entries, index.form, keys)

        return IdBitmap(self.estimate(), fill)

    def walk(self, sieve: Sieve) -> None:
        for index, bounds in self.scans:
            entries, by_id = self._reading.layer(index.number).first(), are_few_values(index.types[0], bounds)
            walk_values(sieve, entries, index.form, in_index(bounds, index.is_hashed), by_id, self.decides)


class ValuesInOrder(ValueScans):
    """Walks the index of the first sort key. Nulls sort last and are in no index, so it may not fill the page."""

    __slots__ = "_after", "_descending", "complete"

    def __init__(
        self,
        reading: Reading,
        index: ValueIndex,
        bounds: ValueRanges,
        descending: bool,
        complete: bool,
        after: bytes | None,
    ) -> None:
        # Tags have no order, so it never repeats an id.
        self._reading, self.scans, self.ordered, self.repeats, self.decides = (
            reading,
            [(index, bounds)],
            True,
            False,
            False,
        )
        self.complete, self._descending, self._after = complete, descending, after

    def walk(self, sieve: Sieve) -> None:
        ((index, bounds),) = self.scans
        bounds = in_index(bounds, index.is_hashed)
        if self._after is not None:
            if not self._after.startswith(HAS_VALUE):
                return  # The last page ended among the nulls.
            bounds = intersection(bounds, from_sort_key(index.types[0], self._after, self._descending))
        entries = self._reading.layer(index.number).first()
        walk_values(sieve, entries, index.form, bounds, False, False, 0, 1, self._descending)


class Intersection(AccessPath):
    """Merges the entries of one value each in several indexes, which are all in the order of ids."""

    __slots__ = "_decides", "_parts", "_reading", "ordered"
    driver = "intersection"

    def __init__(self, reading: Reading, parts: list[ValueScans], decides: bool) -> None:
        self._reading, self._parts, self._decides, self.ordered = reading, parts, decides, False

    @property
    def columns(self) -> str:
        return ", ".join(part.columns for part in self._parts)

    def estimate(self) -> int:
        return min(part.estimate() for part in self._parts)

    def cost(self, estimate: int, alone: bool) -> int:
        # It is never worse than the best of its parts, which fetches all that this one could.
        return estimate * (1 if alone and self._decides else FETCH_COST // 2)

    def walk(self, sieve: Sieve) -> None:
        sources = []
        for part in self._parts:
            ((index, bounds),) = part.scans
            start = in_index(bounds, index.is_hashed)[0][0]
            sources.append((self._reading.layer(index.number).first(), start, successor(start)))
        intersect(sieve, sources, self._decides)
