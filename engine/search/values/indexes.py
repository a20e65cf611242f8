"""The indexes of values: one for each column with index=True or unique=True, and those that `add_index` makes."""

from collections.abc import Iterator
from functools import partial

from keyrange.records.columns import FILED, Column
from keyrange.records.definition import COMPOUND, IndexPlan
from keyrange.search.contract import Index
from keyrange.search.values.entries import compound_entries, value_entries
from keyrange.search.values.walk import EntryForm

LONG = "text", "bytes"


class ValueIndex(Index):
    kind, has_nulls = "value", False

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.entries = partial(value_entries, self.columns[0], self.types[0], fills, self.is_hashed)
        self.form = EntryForm(self.types, self.has_nulls, self.is_hashed)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        for number, column in columns.items():
            if (column.index or column.unique) and column.type in FILED and (column.type in LONG) == cls.is_hashed:
                yield (number,), column.unique


class HashedValueIndex(ValueIndex):
    """For values that can be long. With a hash in their entries, one is found at once among many that start alike."""

    kind, succeeds, is_hashed = "hashed value", ValueIndex.kind, True


class CompoundIndex(Index):
    """Unlike the others it has nulls too, after the values, or a filter on its first columns would miss records."""

    kind, is_hashed, has_nulls = COMPOUND, True, True

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.entries = partial(compound_entries, self.columns, self.types, fills)
        self.form = EntryForm(self.types, self.has_nulls, self.is_hashed)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        """No column asks for one."""
        return iter(())
