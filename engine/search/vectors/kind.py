"""Vectors as a kind of index. They stay in their records, where one pass filters and scores them.

A column with index=True also has chunks of their codes, for a search with exact=False.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from keyrange.checks import column_error, require_flag
from keyrange.chunks.chunk import Chunk
from keyrange.chunks.chunkset import chunks_of, marked_ids
from keyrange.errors import InvalidInputError
from keyrange.layers.layer import Layer
from keyrange.records.columns import Column, storer
from keyrange.records.definition import IndexPlan
from keyrange.records.fields import field_digest
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, ChunkedIndex, Clause, IndexKind, only_column
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.tuning import LEAST_ESTIMATED
from keyrange.search.vectors.codes import CodesCheck, CodesWriter
from keyrange.search.vectors.estimating import offer_all, walk_codes
from keyrange.search.vectors.similarity import METRIC_CODES, Similarity


class VectorIndex(ChunkedIndex):
    """It has no loose entries: a search scores every marked record exactly."""

    kind = "vector"

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        column = columns[self.columns[0]]
        self._dims, self.variant = column.dims or 0, METRIC_CODES[column.metric or "cosine"]
        self.entries, self.digest = lambda id, stored: [], partial(field_digest, self.columns[0], fills)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        return (((number,), False) for number, column in columns.items() if column.type == cls.kind and column.index)

    def writer(self) -> CodesWriter:
        return CodesWriter(self.columns[0], self.fills, self._dims, self.variant)

    def checker(self, entries: Layer, chunk: Chunk) -> CodesCheck:
        return CodesCheck(self.columns[0], self.fills, self._dims, entries, chunk)


class VectorClause(Clause):
    order, is_heavy = BEST_FIRST, True

    def __init__(self, similarity: Similarity) -> None:
        self._similarity = similarity

    def criterion(self, weights: Weights | None) -> Similarity:
        return self._similarity

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return ()


class ApproximateClause(VectorClause, AccessPath):
    """Until the index has chunks for the column's metric, it offers no path, and the search is exact."""

    driver, ordered, is_approximate = "vector", True, True

    def __init__(self, similarity: Similarity, reading: Reading, index: VectorIndex, query: bytes) -> None:
        super().__init__(similarity)
        self._records, self._entries, self._index, self._query = (
            reading.records,
            reading.layer(index.number),
            index,
            query,
        )
        self._chunks = chunks_of(self._entries)
        self.wants_chunks = index.note_search(self._chunks, self.estimate())

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        chunks = self._chunks.chunks
        is_worth_it = ranks and sum(each.live_count for each in chunks) >= LEAST_ESTIMATED
        return (self,) if is_worth_it and all(each.variant == self._index.variant for each in chunks) else ()

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return self._records.estimate(b"", None)

    def walk(self, sieve: Sieve) -> None:
        # The largest is the likeliest to have the nearest, which then spare the others most of their fetches.
        chunks = sorted(self._chunks.chunks, key=attrgetter("live_count"), reverse=True)
        walk_codes(sieve, self._entries, chunks, self._query, self._index.variant)
        if self._chunks.marks:
            offer_all(sieve, marked_ids(self._entries), self._records)


class VectorKind(IndexKind):
    index_types = (VectorIndex,)

    @staticmethod
    def work_per_record(schema: Callable[[], Schema], conditions: Conditions) -> int:
        if conditions.vector is None:
            return 0
        return max((column.dims or 0 for _, column in schema().columns.values()), default=0)

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        if conditions.exact is not True:
            require_flag(conditions.exact, "exact")
        if conditions.vector is None:
            return None
        number, column = only_column(self.schema, self.schema.vector_columns, conditions.vector_column, "vector")
        try:
            asked = storer(column)(conditions.vector)
        except InvalidInputError as error:
            raise column_error(column.name, error) from None
        similarity = Similarity(number, self.schema.fills, column.metric or "cosine", asked)
        if conditions.exact:
            return VectorClause(similarity)
        if not isinstance(index := self.indexes.get(number), VectorIndex):
            raise column_error(column.name, "exact=False needs an index; alter the column with index=True")
        return ApproximateClause(similarity, reading, index, asked)
