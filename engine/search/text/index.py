"""The text index: one over all the columns with search=True. Each analyzer has its own kind."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from math import gcd
from typing import ClassVar

from keyrange.chunks.chunk import Chunk
from keyrange.layers.layer import Layer
from keyrange.limits import WEIGHT_STEPS
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.fields import field_digest
from keyrange.search.contract import ChunkedIndex
from keyrange.search.text.analysis.stemming import stems_of
from keyrange.search.text.analysis.tokens import Analyzer
from keyrange.search.text.checking import PostingsCheck
from keyrange.search.text.entries import text_digest, text_entries, text_length
from keyrange.search.text.inverting import PostingsWriter


def _steps(column: Column) -> int:
    return round(column.weight * WEIGHT_STEPS)


def _unit(columns: dict[int, Column]) -> int:
    """The largest number of steps of which 1 and all the weights are multiples. Frequencies count in it."""
    return gcd(WEIGHT_STEPS, *(_steps(column) for column in columns.values() if column.search))


class TextIndex(ChunkedIndex):
    """Its chunks also have each record's value in the first point column, to use words and place together."""

    kind, spans_columns, decides_answers = "text", True, True
    version: ClassVar[int] = 1

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.searched, unit = [columns[number] for number in self.columns], _unit(columns)
        self.languages = sorted({column.language for column in self.searched if column.language})
        read = [
            (number, type, _steps(column) // unit, stems_of(column.language) if column.language else None)
            for number, type, column in zip(self.columns, self.types, self.searched, strict=True)
        ]
        self.analyzer = Analyzer(self.version, read, unit / WEIGHT_STEPS, fills)
        self.entries, self.size_in = partial(text_entries, self.analyzer), text_length
        point = min((number for number, column in columns.items() if column.type == "point"), default=None)
        self.variant = 0 if point is None else point + 1
        self.label_with_point = self.label if point is None else f"{self.label}, {columns[point].name}"
        self.digest = partial(text_digest, self.analyzer)
        if point is not None:
            self.place_digest = partial(field_digest, point, fills)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        return iter(())

    @classmethod
    def options_of(cls, numbers: Sequence[int], columns: dict[int, Column]) -> Hashable:
        return tuple((_steps(columns[number]) // _unit(columns), columns[number].language) for number in numbers)

    def writer(self) -> PostingsWriter:
        return PostingsWriter(self.analyzer, self.variant)

    def checker(self, entries: Layer, chunk: Chunk) -> Callable[[int, bytes], bool]:
        check = PostingsCheck(self.analyzer, entries, chunk)
        # No search uses the points of another variant, and writes have not kept them up.
        if not self.variant or chunk.variant != self.variant:
            return check
        return lambda number, stored: (
            check(number, stored) and (chunk.has_moved(number) or check.has_point(number, stored))
        )


class SecondTextIndex(TextIndex):
    kind, succeeds, version = "text 2", TextIndex.kind, 2

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        if searched := tuple(number for number, column in columns.items() if column.search):
            yield searched, False
