"""Text as a kind of index: one index over all the columns with search=True, and the words of a search."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import log
from operator import add

from keyrange.chunks.chunk import Chunk
from keyrange.chunks.chunkset import chunks_of
from keyrange.errors import InvalidInputError
from keyrange.layers.layer import Layer
from keyrange.limits import MAX_TERMS, MAX_TEXT
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.fields import field_digest
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.records.values import store_text
from keyrange.search.arguments import Conditions, Statistics, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, ChunkedIndex, Circle, Clause, Index, IndexKind, SortKey
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.checking import PostingsCheck
from keyrange.search.text.entries import text_digest, text_entries, text_length
from keyrange.search.text.inverting import PostingsWriter
from keyrange.search.text.lists import TermLists, add_loose_ids
from keyrange.search.text.loose import walk_postings
from keyrange.search.text.matching import walk_chunks
from keyrange.search.text.merging import merge_postings
from keyrange.search.text.tokens import query_terms
from keyrange.search.text.words import Words
from keyrange.search.tuning import FETCH_COST, FEW, LOOSE_SKEW, POSTINGS_PER_STEP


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


class TextIndex(ChunkedIndex):
    """Its chunks also have each record's value in the first point column, to use words and place together."""

    kind, spans_columns = "text", True

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        # The columns as the tokenizer takes them.
        self.searched = b"".join(struct.pack("<HH", *pair) for pair in zip(self.columns, self.types, strict=True))
        self.entries, self.size_in = partial(text_entries, self.searched, fills), text_length
        point = min((number for number, column in columns.items() if column.type == "point"), default=None)
        self.variant = 0 if point is None else point + 1
        self.label_with_point = self.label if point is None else f"{self.label}, {columns[point].name}"
        self.digest = partial(text_digest, self.searched, fills)
        if point is not None:
            self.place_digest = partial(field_digest, point, fills)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        if searched := tuple(number for number, column in columns.items() if column.search):
            yield searched, False

    def writer(self) -> PostingsWriter:
        return PostingsWriter(self.searched, self.fills, self.variant)

    def checker(self, entries: Layer, chunk: Chunk) -> Callable[[int, bytes], bool]:
        check = PostingsCheck(self.searched, self.fills, entries, chunk)
        # No search uses the points of another variant, and writes have not kept them up.
        if not self.variant or chunk.variant != self.variant:
            return check
        return lambda number, stored: (
            check(number, stored) and (chunk.has_moved(number) or check.has_point(number, stored))
        )


class TextClause(Clause, AccessPath):
    """The terms of a search, and the walk of their postings. `terms` is empty for text that has no word."""

    __slots__ = (
        *("_chunks", "_counted", "_counts", "_index", "_lists", "_loose", "_match_all", "_postings", "_terms"),
        *("_words", "ordered", "wants_chunks"),
    )
    order, driver = BEST_FIRST, "text"

    def __init__(self, reading: Reading, index: TextIndex, terms: list[bytes], match_all: bool) -> None:
        self._index, self._terms, self._match_all = index, terms, match_all
        self._postings = postings = reading.layer(index.number)
        self._chunks = chunks = chunks_of(postings)
        self._counted = reading.counted(index.counter)
        self.wants_chunks = index.note_search(chunks, self._counted[0])
        # For each term, how many records have it: among the loose postings, and in all.
        self._loose: list[int] = []
        for term in terms if chunks.has_loose else ():
            self._loose.append(postings.count(term + b"\0", term + b"\1"))
        self._lists = lists = TermLists(postings.first() or postings, chunks.chunks, terms) if chunks.chunks else None
        if lists is None:
            self._counts = self._loose or [0] * len(terms)
        else:
            self._counts = list(map(add, lists.counts, self._loose)) if self._loose else lists.counts

    def criterion(self, weights: Weights | None) -> Words:
        weights = weights or [1.0] * (len(self._terms) + 1)
        self._words = Words(self._terms, self._match_all, self._index.searched, self._index.fills, weights)
        return self._words

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        self.ordered = ranks
        return (self,)

    def sole_path(self, order: Sequence[SortKey], after: bytes | None) -> AccessPath | None:
        self.ordered = bool(order) and order[0] == BEST_FIRST
        return self if self.ordered else None

    def test_cost(self) -> int:
        records, terms = self._counted
        return terms // (records or 1)

    def statistics(self) -> Statistics:
        return (*self._counted, *self._counts)

    def weights(self, given: Weights | None) -> Weights:
        if given is None:
            return weights_from([*self._counted, *self._counts])
        if len(given) != len(self._counts) + 1:
            raise InvalidInputError("after is not a cursor of this search")
        return given

    def count(self) -> int | None:
        return self._counts[0] if len(self._counts) == 1 else None

    def bitmap(self, path: AccessPath) -> IdBitmap | None:
        """The ids with the rarest term if every match must have that, and otherwise those with any."""
        if path.driver == self.driver or not self._terms:
            return None
        places = [self._counts.index(min(self._counts))] if self._match_all else range(len(self._terms))

        def fill(bitmap: IdBitmap) -> None:
            for place in places:
                if self._lists is not None:
                    self._lists.add_ids(bitmap, place)
                if self._loose:
                    add_loose_ids(bitmap, self._postings, self._terms[place])

        return IdBitmap(sum(self._counts[place] for place in places), fill)

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return self._candidates(self._counts)

    def _candidates(self, counts: list[int]) -> int:
        return min(counts) if self._match_all and counts else min(sum(counts), self._counted[0])

    def cost(self, estimate: int, alone: bool) -> int:
        return estimate if alone else estimate * FETCH_COST

    def within(self, circle: Circle, nearest_first: bool) -> AccessPath:
        if self._lists is None or circle.column + 1 != self._index.variant:
            return self
        if any(chunk.variant != self._index.variant for chunk in self._chunks.chunks):
            return self
        return WordsInCircle(self, self._index.label_with_point, circle, nearest_first)

    def cost_within(self, estimate: int, circle: Circle, nearest_first: bool) -> int:
        """Records in chunks are fetched only if they are in the circle, or among the nearest."""
        if nearest_first or estimate <= FEW:
            fetched = min(estimate, FEW // 2)
        else:
            fetched = min(estimate, estimate * circle.crowd() // (self._counted[0] or 1))
        return 2 * estimate // POSTINGS_PER_STEP + (fetched + self._candidates(self._loose)) * FETCH_COST

    def walk(self, sieve: Sieve, circle: Circle | None = None, nearest_first: bool = False) -> None:
        if self._lists is not None:
            walk_chunks(sieve, self._words, self._lists, self.ordered, circle, nearest_first)
        loose = self._loose
        if not loose or not (all(loose) if self._match_all else any(loose)):
            return
        # Going by the rarest term spares reading the others' postings, if all must match or the best will do.
        by_rarest = self._match_all or self.ordered
        if len(loose) == 1 or (by_rarest and sum(loose) > max(FEW * LOOSE_SKEW, LOOSE_SKEW * min(loose))):
            rarest_first = [0] if len(loose) == 1 else sorted(range(len(loose)), key=loose.__getitem__)
            walk_postings(sieve, self._words, self._postings.first(), rarest_first, self.ordered)
        else:
            merge_postings(sieve, self._words, self._postings, loose, self.ordered)


class WordsInCircle(AccessPath):
    """The walk of a search's postings, which also looks at the points that the chunks have."""

    __slots__ = "_circle", "_label", "_nearest_first", "_text", "ordered"
    driver = TextClause.driver

    def __init__(self, text: TextClause, label: str, circle: Circle, nearest_first: bool) -> None:
        self._text, self._label, self._circle, self._nearest_first = text, label, circle, nearest_first
        self.ordered = nearest_first or text.ordered

    @property
    def columns(self) -> str:
        return self._label

    def estimate(self) -> int:
        return self._text.estimate()

    def cost(self, estimate: int, alone: bool) -> int:
        return self._text.cost_within(estimate, self._circle, self._nearest_first)

    def walk(self, sieve: Sieve) -> None:
        self._text.walk(sieve, self._circle, self._nearest_first)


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
