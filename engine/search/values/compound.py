"""The access path of an index on several columns: given values in its first columns, and then a range or an order."""

from collections.abc import Mapping, Sequence

from keyrange.encoding.codec import successor
from keyrange.limits import INDEXED_SIZE
from keyrange.records.reading import Reading
from keyrange.search.contract import AccessPath, SortKey
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.tuning import FETCH_COST, MAX_PREFIXES
from keyrange.search.values.entries import HAS_NO_VALUE, HAS_VALUE, filed_under
from keyrange.search.values.indexes import CompoundIndex
from keyrange.search.values.intervals import (
    ALL,
    TAGS,
    ValueRanges,
    are_told_apart,
    from_sort_key,
    in_index,
    intersection,
    is_one_value,
)
from keyrange.search.values.single import estimate_within
from keyrange.search.values.walk import walk_values
from keyrange.search.values.where import Requirement

PAST_NO_VALUE = bytes([HAS_NO_VALUE[0] + 1])


class CompoundScan(AccessPath):
    """`fixed` is how many leading columns have listed values, each combination of which is one of its prefixes.

    `used` is how many of the `required` it goes by. It is `ordered` if the next column is the first of `order`, and
    `is_usable` unless a column of tags is left open, under each of which it would meet a record again.
    """

    __slots__ = (
        *("_after", "_next", "_order", "_prefixes", "_reading"),
        *("decides", "fixed", "index", "is_exact", "is_usable", "ordered", "repeats", "used"),
    )
    driver = "index"

    def __init__(
        self,
        reading: Reading,
        index: CompoundIndex,
        required: Mapping[int, Requirement],
        order: Sequence[SortKey] = (),
        after: bytes | None = None,
    ) -> None:
        self._reading, self.index, self._order, self._after = reading, index, order, after
        # `is_exact`: its entries tell whether the requirements that it uses are met, as those of long values do not.
        self.is_exact, self.repeats, self.decides, self.ordered = True, False, False, False
        self._next: Requirement | None = None
        prefixes, fixed, leading = [b""], 0, order[0][0] if order else None
        for number, type in zip(index.columns, index.types, strict=True):
            requirement, self.ordered = required.get(number), number == leading
            values = None if requirement is None or self.ordered else self._listed_values(type, requirement)
            if values is None or len(values) * len(prefixes) > MAX_PREFIXES:
                self._next = requirement
                break
            prefixes, fixed = [prefix + value for prefix in prefixes for value in values], fixed + 1
            self.repeats |= type == TAGS and len(values) > 1
        self._prefixes, self.fixed, self.used = prefixes, fixed, fixed + (self._next is not None)
        self.is_usable = TAGS not in index.types[fixed:]
        self.is_exact &= self._next is None or are_told_apart(self._next[1])

    def _listed_values(self, type: int, requirement: Requirement) -> list[bytes] | None:
        """Each as an entry has it. None if the requirement is a range, or a long list."""
        _, bounds, nulls = requirement
        values = [HAS_NO_VALUE] if nulls else []
        for start, stop in bounds:
            if len(values) == MAX_PREFIXES or not is_one_value(type, start, stop):
                return None
            if len(start) >= INDEXED_SIZE:
                start, self.is_exact = filed_under(start, True), False
            values.append(HAS_VALUE + start)
        return values

    @property
    def is_by_id(self) -> bool:
        """Whether the entries of each prefix are in the order of their ids."""
        return self.fixed == len(self.index.columns)

    @property
    def columns(self) -> str:
        return self.index.label

    def keys_under(self, prefix: bytes) -> ValueRanges:
        """The intervals of entries with this prefix, in the order of keys."""
        if self._next is None and not self._order:
            return [(prefix, successor(prefix))]
        bounds, nulls = (ALL, True) if self._next is None else (in_index(self._next[1], True), self._next[2])
        if self._after is not None:
            is_among_values, type, descending = self._after.startswith(HAS_VALUE), *self._order[0][1:]
            bounds = intersection(bounds, from_sort_key(type, self._after, descending)) if is_among_values else []
        valued, empty = prefix + HAS_VALUE, prefix + HAS_NO_VALUE
        keys: ValueRanges = [(valued + start, empty if stop is None else valued + stop) for start, stop in bounds]
        if nulls:
            # Nulls come last in either direction, and a descending walk takes the intervals backwards.
            keys.insert(0 if self._order and self._order[0][2] else len(keys), (empty, prefix + PAST_NO_VALUE))
        return keys

    def _keys(self) -> ValueRanges:
        return [keys for prefix in self._prefixes for keys in self.keys_under(prefix)]

    def estimate(self) -> int:
        return estimate_within(self._reading.layer(self.index.number), self._keys())

    def cost(self, estimate: int, alone: bool) -> int:
        return estimate if alone and self.decides else estimate * FETCH_COST

    def count(self) -> int:
        entries = self._reading.layer(self.index.number)
        return sum(entries.count(start, stop) for start, stop in self._keys())

    def sort_keys(self) -> tuple[int, bool]:
        """How many of the first sort keys the entries of a prefix are in the order of, and whether those descend."""
        matched, descending = 0, bool(self._order) and self._order[0][2]
        for number, key in zip(self.index.columns[self.fixed :], self._order, strict=False):
            if number != key[0] or key[2] != descending:
                break
            matched += 1
        return matched, descending

    @property
    def reads_ties(self) -> bool:
        """Whether it has columns after the sort keys, and so must read all the entries that tie, however many."""
        matched = self.sort_keys()[0]
        return matched == len(self._order) and self.fixed + matched < len(self.index.columns)

    def merit(self) -> tuple[int, int, bool]:
        """Of several in one order, the one with the highest is best."""
        return self.fixed, self.sort_keys()[0], not self.reads_ties

    def walk(self, sieve: Sieve) -> None:
        entries, form, sort_keys = self._reading.layer(self.index.number).first(), self.index.form, self.sort_keys()
        for prefix in self._prefixes:
            walk_values(
                sieve, entries, form, self.keys_under(prefix), self.is_by_id, self.decides, self.fixed, *sort_keys
            )
