"""Vectors as a kind of index. They have no entries: they stay in their records, where one pass filters and scores."""

from collections.abc import Callable, Sequence

from keyrange.checks import column_error
from keyrange.errors import InvalidInputError
from keyrange.records.columns import storer
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, Clause, IndexKind, only_column
from keyrange.search.vectors.similarity import Similarity


class VectorClause(Clause):
    order, is_heavy = BEST_FIRST, True

    def __init__(self, similarity: Similarity) -> None:
        self._similarity = similarity

    def criterion(self, weights: Weights | None) -> Similarity:
        return self._similarity

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return ()


class VectorKind(IndexKind):
    @staticmethod
    def work_per_record(schema: Callable[[], Schema], conditions: Conditions) -> int:
        if conditions.vector is None:
            return 0
        return max((column.dims or 0 for _, column in schema().columns.values()), default=0)

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        if conditions.vector is None:
            return None
        number, column = only_column(self.schema, self.schema.vector_columns, conditions.vector_column, "vector")
        try:
            asked = storer(column)(conditions.vector)
        except InvalidInputError as error:
            raise column_error(column.name, error) from None
        return VectorClause(Similarity(number, self.schema.fills, column.metric or "cosine", asked))
