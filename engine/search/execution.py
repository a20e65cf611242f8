"""Running one query on one reading of a collection."""

from collections.abc import Sequence
from math import log
from typing import Any

from keyrange.checks import column_error
from keyrange.errors import InvalidInputError
from keyrange.geo.point import cell_name
from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading
from keyrange.search.planner import describe, plan
from keyrange.search.query import Conditions, Query, only_column
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.words import Words

UNLIMITED = 1 << 62

# The records that have text, their terms, and how many have each term of the query. Sums of these hold for shards.
Statistics = Sequence[int]
# The average length of a text, and each term's rarity.
Weights = Sequence[float]


def weights_from(statistics: Statistics) -> Weights:
    records, terms, *counts = statistics
    weights = [max(terms, 1) / max(records, 1)]
    for count in counts:
        weights.append(log(1 + (max(records - count, 0) + 0.5) / (count + 0.5)))
    return weights


class Execution:
    __slots__ = "_counts", "_reading", "query"

    def __init__(self, reading: Reading, conditions: Conditions) -> None:
        self._reading, self.query = reading, Query(reading.schema, conditions)
        self._counts: list[int] | None = None
        if self.query.terms is not None and (index := reading.schema.text_index) is not None:
            count = reading.layer(index.number).count
            self._counts = [count(term + b"\0", term + b"\1") for term in self.query.terms]

    def statistics(self) -> Statistics | None:
        return None if self._counts is None else (*self._reading.text_totals(), *self._counts)

    def weights(self, given: Weights | None) -> Weights | None:
        """`given` are from a cursor, or from all shards."""
        if self._counts is None:
            return None
        if given is None:
            return weights_from((*self._reading.text_totals(), *self._counts))
        if len(given) != len(self._counts) + 1:
            raise InvalidInputError("after is not a cursor of this search")
        return given

    def explain(self, wanted: int | None) -> dict[str, Any]:
        return describe(plan(self._reading, self.query, self._counts, wanted, None))

    def rank(self, weights: Weights | None, wanted: int | None, after: bytes | None, seconds: float | None) -> Sieve:
        return self._run(self._sieve(weights, wanted or UNLIMITED, after, seconds), wanted, after)

    def count(self, seconds: float | None) -> int:
        query, counts = self.query, self._counts
        if query.where is None and query.place is None and query.similarity is None:
            if counts is None:
                return self._reading.count()
            if len(counts) == 1:
                self._reading.note_read(RECORDS)
                return counts[0]
        return self._run(self._sieve(None, 0, None, seconds), None, None).matches

    def count_cells(self, precision: int, named: str | None, seconds: float | None) -> dict[str, int]:
        schema = self._reading.schema
        number, column = only_column(schema, schema.geo_columns, named, "geo")
        if column.type != "point":
            raise column_error(column.name, "only points can be counted by cell")
        sieve = self._sieve(None, 0, None, seconds)
        sieve.count_by_cell(number, precision)
        return {cell_name(cell, precision): count for cell, count in sorted(self._run(sieve, None, None).cells.items())}

    def _sieve(self, weights: Weights | None, wanted: int, after: bytes | None, seconds: float | None) -> Sieve:
        query, schema, words = self.query, self._reading.schema, None
        if query.terms is not None and schema.text_index is not None:
            words = Words(
                query.terms, query.match_all, schema.text_index.searched, weights or [1.0] * (len(query.terms) + 1)
            )
        filter = None if query.where is None else query.where.filter
        records, order = self._reading.records.first(), query.order if wanted else ()
        return Sieve(records, schema.fills, filter, query.place, words, query.similarity, order, wanted, after, seconds)

    def _bitmap(self, counts: list[int]) -> IdBitmap | None:
        """Of the rarest term, if every match has it."""
        index, terms = self._reading.schema.text_index, self.query.terms
        if index is None or terms is None or not (self.query.match_all or len(terms) == 1):
            return None
        count, term = min(zip(counts, terms, strict=True))
        return IdBitmap(self._reading.layer(index.number).first(), term, count)

    def _run(self, sieve: Sieve, wanted: int | None, after: bytes | None) -> Sieve:
        # To a transaction, any change of a record may be one of the answer.
        self._reading.note_read(RECORDS)
        for source, budget in plan(self._reading, self.query, self._counts, wanted, after):
            sieve.begin(budget, source.repeats)
            if self._counts:
                sieve.bitmap = None if source.kind == "text" else self._bitmap(self._counts)
            source.walk(sieve)
            if sieve.end() and (source.complete or sieve.full):
                break
        return sieve
