"""Values as a kind of index: one for each column with index=True or unique=True, and a search's `where`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from keyrange.encoding.codec import successor
from keyrange.limits import INDEXED_SIZE
from keyrange.records.columns import GEO, Column
from keyrange.records.definition import IndexPlan
from keyrange.records.fields import TYPE_CODES, indexed_value
from keyrange.records.reading import Reading
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import AccessPath, Clause, Index, IndexKind, SortKey
from keyrange.search.ranking.criterion import Criterion
from keyrange.search.ranking.sieve import HAS_VALUE, Sieve
from keyrange.search.tuning import ESTIMATED_INTERVALS
from keyrange.search.values.entries import value_entries
from keyrange.search.values.filters import Among
from keyrange.search.values.intervals import ALL, ValueRanges, are_few_values, in_index, intersection
from keyrange.search.values.walk import walk_values
from keyrange.search.values.where import Compiler, Scans

TAGS = TYPE_CODES["tags"]
LONG = "text", "bytes"


class ValueIndex(Index):
    kind = "value"

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.entries = partial(value_entries, self.columns[0], self.types[0], fills, self.is_hashed)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        for number, column in columns.items():
            if (column.index or column.unique) and column.type not in GEO and (column.type in LONG) == cls.is_hashed:
                yield (number,), column.unique


class HashedValueIndex(ValueIndex):
    """For values that can be long. With a hash in their entries, one is found at once among many that start alike."""

    kind, succeeds, is_hashed = "hashed value", ValueIndex.kind, True


class ValueScans(AccessPath):
    driver = "index"

    def __init__(self, reading: Reading, scans: Scans) -> None:
        self._reading, self._scans = reading, scans
        # A record is filed under each of its tags.
        self.repeats = len(scans) > 1 or (bool(scans) and scans[0][0].types[0] == TAGS)

    @property
    def columns(self) -> str:
        return ", ".join(dict.fromkeys(index.label for index, _ in self._scans))

    def estimate(self) -> int:
        total = 0
        for index, bounds in self._scans:
            entries, sample = self._reading.layer(index.number), bounds[:: len(bounds) // ESTIMATED_INTERVALS + 1]
            found = sum([entries.estimate(start, stop) for start, stop in in_index(sample, index.is_hashed)])
            total += found * len(bounds) // (len(sample) or 1)
        return total

    def walk(self, sieve: Sieve) -> None:
        for index, bounds in self._scans:
            entries, type, hashed = self._reading.layer(index.number), index.types[0], index.is_hashed
            by_id = are_few_values(type, bounds)
            walk_values(sieve, entries, type, in_index(bounds, hashed), False, False, hashed, by_id)


class ValuesInOrder(ValueScans):
    """Walks the index of the first sort key. Nulls sort last and are in no index, so it may not fill the page."""

    ordered = True

    def __init__(
        self, reading: Reading, index: Index, bounds: ValueRanges, descending: bool, complete: bool, after: bytes | None
    ) -> None:
        # Tags have no order, so it never repeats an id.
        self._reading, self._scans = reading, [(index, bounds)]
        self.complete, self._descending, self._after = complete, descending, after

    def walk(self, sieve: Sieve) -> None:
        ((index, bounds),) = self._scans
        bounds = in_index(bounds, index.is_hashed)
        if self._after is not None:
            if not self._after.startswith(HAS_VALUE):
                return  # The last page ended among the nulls.
            key = self._after[1 : 1 + INDEXED_SIZE]
            value = indexed_value(index.types[0], bytes(255 - byte for byte in key) if self._descending else key)
            bounds = intersection(bounds, [(b"", successor(value)) if self._descending else (value, None)])
        entries = self._reading.layer(index.number)
        walk_values(sieve, entries, index.types[0], bounds, True, self._descending, index.is_hashed)


class WhereClause(Clause):
    __slots__ = "_filter", "_reading", "ways"

    def __init__(self, reading: Reading, where: Any, indexes: dict[int, Index]) -> None:
        self._reading, (self._filter, self.ways) = reading, Compiler(reading.schema, indexes).all_of(where, 0)

    def criterion(self, weights: Weights | None) -> Criterion:
        return self._filter

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return [ValueScans(self._reading, scans) for scans in self.ways] if self.ways else ()

    def in_id_order(self) -> AccessPath | None:
        if type(self._filter) is not Among or not self.ways or len(self.ways[0]) != 1:
            return None
        ((index, bounds),) = self.ways[0]
        if not are_few_values(index.types[0], bounds):
            return None
        path = ValueScans(self._reading, self.ways[0])
        path.ordered = True
        return path


class ValueKind(IndexKind):
    index_types = ValueIndex, HashedValueIndex

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        if conditions.where is None:
            return None
        return WhereClause(reading, conditions.where, self.indexes)

    def ordered_columns(self) -> Iterable[int]:
        return self.indexes

    def in_order(self, reading: Reading, clauses: list[Clause], key: SortKey, after: bytes | None) -> AccessPath | None:
        number, _, descending = key
        index, narrowed = self.indexes[number], None
        for clause in clauses:
            for scans in clause.ways if type(clause) is WhereClause else ():
                if narrowed is None and len(scans) == 1 and scans[0][0] is index:
                    narrowed = scans[0][1]
        # A condition that the index can answer leaves the nulls out, as does a column that has none.
        complete = narrowed is not None or self.schema.definition.current.columns[number].required
        return ValuesInOrder(reading, index, ALL if narrowed is None else narrowed, descending, complete, after)
