"""Values as a kind of index: a search's `where`, and walks in the order of a column."""

from collections.abc import Iterable, Sequence
from typing import Any

from keyrange.caches import remember
from keyrange.limits import MAX_INDEX_COLUMNS
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions
from keyrange.search.contract import AccessPath, Clause, Index, IndexKind, SortKey
from keyrange.search.values.clause import ValueIndexes, WhereClause
from keyrange.search.values.equalities import EqualitiesClause, Pattern, pattern_of
from keyrange.search.values.filters import equals
from keyrange.search.values.indexes import CompoundIndex, HashedValueIndex, ValueIndex
from keyrange.search.values.intervals import ALL
from keyrange.search.values.single import ValuesInOrder
from keyrange.search.values.tally import tally

KEPT_PATTERNS = 64


class ValueKind(IndexKind):
    index_types = ValueIndex, HashedValueIndex, CompoundIndex

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        super().__init__(schema, indexes)
        self._indexes = ValueIndexes(indexes)
        self._patterns: dict[tuple[Any, ...], Pattern | None] = {}

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        if (where := conditions.where) is None:
            return None
        if type(where) is dict and self.indexes and 0 < len(where) <= MAX_INDEX_COLUMNS:
            pattern = self._patterns.get(names := tuple(where))
            if pattern is None and names not in self._patterns:
                pattern = self._learn(names)
            if pattern is not None and (filter := equals(pattern.columns, self.schema.fills, where)) is not None:
                return EqualitiesClause(reading, where, self._indexes, pattern, filter)
        return WhereClause(reading, where, self._indexes)

    def _learn(self, names: tuple[Any, ...]) -> Pattern | None:
        # Only columns' names are kept, since others may be of any size.
        if not self.schema.columns.keys() >= set(names):
            return None
        return remember(self._patterns, names, pattern_of(self.schema, self._indexes, names), KEPT_PATTERNS)

    def ordered_columns(self) -> Iterable[int]:
        return self._indexes.singles.keys() | self._indexes.ordering.keys()

    def tally(self, reading: Reading, number: int, deadline: float | None) -> dict[Any, int] | None:
        index = self._indexes.singles.get(number)
        return None if index is None else tally(reading, index, deadline)

    def in_order(
        self, reading: Reading, clauses: list[Clause], order: Sequence[SortKey], after: bytes | None
    ) -> Sequence[AccessPath]:
        general = (clause.general() if isinstance(clause, EqualitiesClause) else clause for clause in clauses)
        where = next((clause for clause in general if isinstance(clause, WhereClause)), None)
        scans = self._indexes.in_order(reading, {} if where is None else where.required, order, after)
        single = self._single_in_order(reading, where, order[0], after)
        # Where it goes by no other column, a compound index is no better than a single one.
        best = scans[0] if scans and (single is None or scans[0].merit()[:2] > (0, 1)) else None
        if best is not None and not best.reads_ties:
            return [best]
        surer = next((scan for scan in scans if not scan.reads_ties and (single is None or scan.fixed)), single)
        return [path for path in (best, surer) if path is not None]

    def _single_in_order(
        self, reading: Reading, where: WhereClause | None, key: SortKey, after: bytes | None
    ) -> AccessPath | None:
        number, _, descending = key
        if (index := self._indexes.singles.get(number)) is None:
            return None
        ways = () if where is None else where.ways
        narrowed = next((scans[0][1] for scans in ways if len(scans) == 1 and scans[0][0] is index), None)
        # A condition that the index can answer leaves the nulls out, as does a column that has none.
        complete = narrowed is not None or self.schema.definition.current.columns[number].required
        return ValuesInOrder(reading, index, ALL if narrowed is None else narrowed, descending, complete, after)
