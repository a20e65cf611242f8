"""Text as a kind of index: one index over all the columns with search=True, and the words of a search."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import log

from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_TERMS, MAX_TEXT
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.records.values import store_text
from keyrange.search.arguments import Conditions, Statistics, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, Clause, Index, IndexKind
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.entries import DETAILS_SIZE, text_entries, text_length
from keyrange.search.text.postings import walk_postings
from keyrange.search.text.tokens import query_terms
from keyrange.search.text.words import Words


def weights_from(statistics: Statistics) -> Weights:
    """BM25's weights: the average length of a text, and then the rarity (IDF) of each term of the query.

    `statistics` are the number of records with text, their total number of terms, and how many records have each term.
    """
    records, terms = statistics[:2]
    # Every search for words comes here, and calls of `max` would be half of the work.
    weights = [(terms if terms > 1 else 1) / (records if records > 1 else 1)]
    for count in statistics[2:]:
        weights.append(log(1 + ((records - count if records > count else 0) + 0.5) / (count + 0.5)))
    return weights


class TextIndex(Index):
    kind, spans_columns = "text", True

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        # The columns as the tokenizer takes them.
        self.searched = b"".join(struct.pack("<HH", *pair) for pair in zip(self.columns, self.types, strict=True))
        self.entries, self.size_in = partial(text_entries, self.searched, fills), text_length

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        if searched := tuple(number for number, column in columns.items() if column.search):
            yield searched, False


class TextClause(Clause, AccessPath):
    """The terms of a search, and the walk of their postings. `terms` is empty for text that has no word."""

    __slots__ = "_counts", "_index", "_match_all", "_postings", "_reading", "_terms", "_words", "ordered"
    order, driver = BEST_FIRST, "text"

    def __init__(self, reading: Reading, index: TextIndex, terms: list[bytes], match_all: bool) -> None:
        self._reading, self._index, self._terms, self._match_all = reading, index, terms, match_all
        self._postings = reading.layer(index.number)
        self._counts: list[int] = []
        for term in terms:
            self._counts.append(self._postings.count(term + b"\0", term + b"\1"))

    def criterion(self, weights: Weights | None) -> Words:
        weights = weights or [1.0] * (len(self._terms) + 1)
        self._words = Words(self._terms, self._match_all, self._index.searched, self._index.fills, weights)
        return self._words

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        self.ordered = ranks
        return (self,)

    def statistics(self) -> Statistics:
        return (*self._reading.counted(self._index.counter), *self._counts)

    def weights(self, given: Weights | None) -> Weights:
        if given is None:
            return weights_from([*self._reading.counted(self._index.counter), *self._counts])
        if len(given) != len(self._counts) + 1:
            raise InvalidInputError("after is not a cursor of this search")
        return given

    def count(self) -> int | None:
        return self._counts[0] if len(self._counts) == 1 else None

    def bitmap(self) -> IdBitmap | None:
        """The ids with the rarest term, if every match must have that term."""
        if not self._terms or not (self._match_all or len(self._terms) == 1):
            return None
        count, term = min(zip(self._counts, self._terms, strict=True))
        return IdBitmap(self._postings.first(), term + b"\0", len(term) + DETAILS_SIZE, count)

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return min(self._counts) if self._match_all and len(self._counts) > 1 else sum(self._counts)

    def walk(self, sieve: Sieve) -> None:
        counts = self._counts
        rarest_first = [0] if len(counts) == 1 else sorted(range(len(counts)), key=counts.__getitem__)
        walk_postings(sieve, self._words, self._postings.first(), rarest_first, self.ordered)


class TextKind(IndexKind):
    index_types = (TextIndex,)

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        super().__init__(schema, indexes)
        self._index = next((index for index in indexes if isinstance(index, TextIndex)), None)

    @staticmethod
    def weigher(conditions: Conditions) -> Callable[[Statistics], Weights] | None:
        return None if conditions.text is None else weights_from

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        text, match = conditions.text, conditions.match
        if match != "all" and match != "any":
            raise InvalidInputError(f"match must be 'all' or 'any', not {match!r:.40}")
        if text is None:
            return None
        if not isinstance(text, str):
            raise TypeError(f"text must be str, not {type(text).__name__}")
        if len(text) > MAX_TEXT:
            raise InvalidInputError(f"the text of a search is limited to {MAX_TEXT} characters")
        if not text or text.isspace():
            return None
        if self._index is None:
            raise InvalidInputError("this collection has no column with search=True to look for text in")
        terms = query_terms(store_text(text).encode())
        if len(terms) > MAX_TERMS:
            raise InvalidInputError(f"the text of a search is limited to {MAX_TERMS} different words")
        return TextClause(reading, self._index, terms, match == "all")
