"""The ways to come by candidates. Each offers every match; an ordered one can also stop once the page is certain."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from keyrange.encoding.codec import successor
from keyrange.records.fields import indexed_value
from keyrange.records.indexes import Index
from keyrange.records.reading import Reading
from keyrange.search.geo.cells import estimate_cells, walk_cells
from keyrange.search.geo.place import Place
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.postings import walk_postings
from keyrange.search.values.intervals import ValueRanges, in_index, intersection
from keyrange.search.values.walk import walk_records, walk_values
from keyrange.search.values.where import Scans

ESTIMATED_INTERVALS = 32


class Source(ABC):
    __slots__ = "ordered", "reading"
    kind: str
    # Whether it may offer an id twice, and whether it has every match and not only those that come first.
    repeats, complete = False, True

    reading: Reading
    ordered: bool

    @property
    @abstractmethod
    def columns(self) -> str | None: ...

    @abstractmethod
    def estimate(self) -> int:
        """How many candidates it has."""

    @abstractmethod
    def walk(self, sieve: Sieve) -> None: ...


class Records(Source):
    __slots__ = ()
    kind, columns = "scan", None

    def __init__(self, reading: Reading, ordered: bool) -> None:
        self.reading, self.ordered = reading, ordered

    def estimate(self) -> int:
        return self.reading.records.estimate(b"", None)

    def walk(self, sieve: Sieve) -> None:
        walk_records(sieve, self.ordered)


class Cells(Source):
    __slots__ = "_index", "_place", "repeats"
    kind = "geo"

    def __init__(self, reading: Reading, ordered: bool, index: Index, place: Place) -> None:
        self.reading, self.ordered, self._index, self._place = reading, ordered, index, place
        self.repeats = index.kind == "shape"

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return estimate_cells(self._place, self.reading.layer(self._index.number).first())

    def walk(self, sieve: Sieve) -> None:
        walk_cells(sieve, self.reading.layer(self._index.number).first(), self.ordered)


class Postings(Source):
    __slots__ = "_counts", "_index", "_match_all"
    kind = "text"

    def __init__(self, reading: Reading, ordered: bool, index: Index, counts: Sequence[int], match_all: bool) -> None:
        self.reading, self.ordered, self._index = reading, ordered, index
        self._counts, self._match_all = counts, match_all

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return min(self._counts, default=0) if self._match_all else sum(self._counts)

    def walk(self, sieve: Sieve) -> None:
        counts = self._counts
        rarest_first = [0] if len(counts) == 1 else sorted(range(len(counts)), key=counts.__getitem__)
        walk_postings(sieve, self.reading.layer(self._index.number).first(), rarest_first, self.ordered)


class Values(Source):
    __slots__ = "_scans", "repeats"
    kind = "index"

    def __init__(self, reading: Reading, scans: Scans) -> None:
        self.reading, self.ordered, self._scans = reading, False, scans
        self.repeats = len(scans) > 1 or any(index.many for index, _ in scans)

    @property
    def columns(self) -> str:
        return ", ".join(dict.fromkeys(index.label for index, _ in self._scans))

    def estimate(self) -> int:
        total = 0
        for index, bounds in self._scans:
            entries, sample = self.reading.layer(index.number), bounds[:: len(bounds) // ESTIMATED_INTERVALS + 1]
            found = sum([entries.estimate(start, stop) for start, stop in in_index(sample)])
            total += found * len(bounds) // (len(sample) or 1)
        return total

    def walk(self, sieve: Sieve) -> None:
        for index, bounds in self._scans:
            walk_values(sieve, self.reading.layer(index.number).first(), index.type, in_index(bounds), False, False)


class ValuesInOrder(Values):
    """The index of the first sort key. Nulls come last and are in no index, so it may not fill the page."""

    __slots__ = "_after", "_descending", "complete"

    def __init__(
        self, reading: Reading, index: Index, bounds: ValueRanges, descending: bool, complete: bool, after: bytes | None
    ) -> None:
        super().__init__(reading, [(index, bounds)])
        self.ordered, self.complete, self._descending, self._after = True, complete, descending, after

    def walk(self, sieve: Sieve) -> None:
        ((index, bounds),) = self._scans
        bounds = in_index(bounds)
        if self._after is not None and self._after[:1] == b"\1":
            key = bytes(255 - byte for byte in self._after[1:300]) if self._descending else self._after[1:]
            value = indexed_value(index.type, key)
            bounds = intersection(bounds, [(b"", successor(value)) if self._descending else (value, None)])
        elif self._after is not None:
            return
        walk_values(sieve, self.reading.layer(index.number).first(), index.type, bounds, True, self._descending)
