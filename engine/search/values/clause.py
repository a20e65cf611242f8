"""A search's `where`, and which of the indexes can serve it."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from keyrange.records.reading import Reading
from keyrange.search.arguments import Weights
from keyrange.search.contract import AccessPath, Clause, Index, SortKey
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.criterion import Criterion
from keyrange.search.tuning import MAX_INTERSECTED
from keyrange.search.values.compound import CompoundScan
from keyrange.search.values.indexes import CompoundIndex, ValueIndex
from keyrange.search.values.intervals import are_few_values, are_told_apart
from keyrange.search.values.single import Intersection, ValueScans, ValuesInOrder
from keyrange.search.values.where import Compiler, Requirement

ValuePath = ValueScans | CompoundScan | Intersection


class ValueIndexes:
    """A schema's indexes of values that are ready. `singles` and `ordering` are by column number."""

    def __init__(self, indexes: list[Index]) -> None:
        self.singles = {index.columns[0]: index for index in indexes if isinstance(index, ValueIndex)}
        self.compounds = [index for index in indexes if isinstance(index, CompoundIndex)]
        # The compound indexes that have the column.
        self.ordering: dict[int, list[CompoundIndex]] = {}
        for index in self.compounds:
            for number in index.columns:
                self.ordering.setdefault(number, []).append(index)

    def in_order(
        self, reading: Reading, required: Mapping[int, Requirement], order: Sequence[SortKey], after: bytes | None
    ) -> list[CompoundScan]:
        """The walks of compound indexes that go in this order, best first."""
        scans = [CompoundScan(reading, index, required, order, after) for index in self.ordering.get(order[0][0], ())]
        scans = [scan for scan in scans if scan.ordered and scan.is_usable]
        return scans if len(scans) < 2 else sorted(scans, key=CompoundScan.merit, reverse=True)


class WhereClause(Clause):
    __slots__ = "_conditions", "_filter", "_indexes", "_reading", "required", "ways"

    def __init__(self, reading: Reading, where: Any, indexes: ValueIndexes) -> None:
        compiler = Compiler(reading.schema, indexes.singles)
        self._reading, self._indexes, (self._filter, self.ways) = reading, indexes, compiler.all_of(where, 0)
        # By column. Of several requirements on one, any will do, since the filter tests them all.
        self.required = {each[0]: each for each in compiler.required} if indexes.compounds else {}
        # A path that goes by this many requirements leaves nothing to the filter. It is -1 if none can.
        self._conditions = len(compiler.required) if compiler.is_complete else -1

    def criterion(self, weights: Weights | None) -> Criterion:
        return self._filter

    def _singles(self) -> list[ValueScans]:
        alone = self._conditions == 1
        return [ValueScans(self._reading, scans, alone and are_told_apart(scans[0][1])) for scans in self.ways]

    def _compounds(self) -> list[CompoundScan]:
        found = []
        for index in self._indexes.compounds:
            if (
                index.columns[0] in self.required
                and (scan := CompoundScan(self._reading, index, self.required)).is_usable
            ):
                scan.decides = scan.used == self._conditions and scan.is_exact and not scan.repeats
                found.append(scan)
        return found

    def _intersection(self, singles: list[ValueScans]) -> Intersection | None:
        parts = [each for each in singles if each.has_one_value()][:MAX_INTERSECTED] if len(singles) > 1 else []
        if len(parts) < 2:
            return None
        decides = len(parts) == self._conditions and all(are_told_apart(each.scans[0][1]) for each in parts)
        return Intersection(self._reading, parts, decides)

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        if not self.ways and not self.required:
            return ()
        singles = self._singles()
        return [*self._compounds(), *filter(None, [self._intersection(singles)]), *singles]

    def sole_path(self, order: Sequence[SortKey], after: bytes | None) -> AccessPath | None:
        if self._conditions < 1:
            return None
        path = self._all_in_order(order, after) if order else self._all_by_id()
        if path is not None:
            path.ordered = True
        return path

    def _all_in_order(self, order: Sequence[SortKey], after: bytes | None) -> ValuePath | None:
        scans = self._indexes.in_order(self._reading, self.required, order, after)
        best = next((scan for scan in scans if scan.used == self._conditions), None)
        if best is not None and not (best.reads_ties and (len(scans) > 1 or order[0][0] in self._indexes.singles)):
            return best
        if (
            len(order) == 1
            and self._conditions == 1
            and self.ways
            and (single := self.ways[0][0])[0].columns[0] == order[0][0]
        ):
            return ValuesInOrder(self._reading, *single, order[0][2], True, after)
        return None

    def _all_by_id(self) -> ValuePath | None:
        if self._conditions == 1 and self.ways and are_few_values(self.ways[0][0][0].types[0], self.ways[0][0][1]):
            return ValueScans(self._reading, self.ways[0])
        for scan in self._compounds():
            if scan.is_by_id and scan.used == self._conditions:
                return scan
        if 1 < self._conditions == len(self.ways) <= MAX_INTERSECTED:
            singles = self._singles()
            return self._intersection(singles) if all(each.has_one_value() for each in singles) else None
        return None

    def deciding_path(self) -> ValueScans | CompoundScan | None:
        """One whose entries are just the matches."""
        paths: list[ValueScans | CompoundScan] = [*self._singles(), *self._compounds()] if self._conditions > 0 else []
        return next((path for path in paths if path.decides), None)

    def count(self) -> int | None:
        return None if (path := self.deciding_path()) is None else path.count()

    def bitmap(self, path: AccessPath) -> IdBitmap | None:
        walked = [index for index, _ in path.scans] if isinstance(path, ValueScans) else []
        others = (each for each in self._singles() if all(index not in walked for index, _ in each.scans))
        return min((each.bitmap() for each in others), key=attrgetter("count"), default=None)
