"""The words of a search: what every such clause does, and the one whose words are just terms."""

from abc import abstractmethod
from collections.abc import Sequence
from math import log
from operator import add

from keyrange.chunks.chunkset import chunks_of
from keyrange.records.reading import Reading
from keyrange.search.arguments import Statistics, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, Circle, Clause, SortKey
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.index import TextIndex
from keyrange.search.text.lists import TermLists, add_loose_ids
from keyrange.search.text.loose import walk_postings
from keyrange.search.text.matching import walk_chunks
from keyrange.search.text.merging import merge_postings
from keyrange.search.text.vicinity import Vicinity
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


class TextClause(Clause, AccessPath):
    """A search's text, and the walk of its postings. `terms` are those whose rarity its scores depend on."""

    __slots__ = (
        *("_chunks", "_counted", "_counts", "_index", "_lists", "_loose", "_match_all", "_postings", "_terms"),
        *("ordered", "wants_chunks"),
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

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        self.ordered = ranks
        return (self,)

    def sole_path(self, order: Sequence[SortKey], after: bytes | None) -> AccessPath | None:
        self.ordered = bool(order) and order[0] == BEST_FIRST
        return self if self.ordered else None

    def test_cost(self) -> int:
        records, terms = self._counted
        return terms // (records or 1)

    @property
    def term_count(self) -> int:
        return len(self._terms)

    def statistics(self) -> Statistics:
        return (*self._counted, *self._counts)

    def weights(self, given: Weights | None) -> Weights:
        # Given ones do not fit if the terms have changed since the first page, as by `reindex` or new synonyms.
        if given is None or len(given) != len(self._counts) + 1:
            return weights_from([*self._counted, *self._counts])
        return given

    @property
    def columns(self) -> str:
        return self._index.label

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
        return 2 * estimate // POSTINGS_PER_STEP + (fetched + self.loose_estimate()) * FETCH_COST

    @abstractmethod
    def loose_estimate(self) -> int:
        """About how many of its candidates are in no chunk."""

    @abstractmethod
    def walk(self, sieve: Sieve, vicinity: Vicinity | None = None) -> None: ...


class TermsClause(TextClause):
    """It asks for all of its terms, or for any. They are none for text that has no word."""

    __slots__ = ("_words",)

    def criterion(self, weights: Weights | None) -> Words:
        weights = weights or [1.0] * (len(self._terms) + 1)
        self._words = Words(self._terms, self._match_all, self._index.analyzer, weights)
        return self._words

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

    def estimate(self) -> int:
        return self._candidates(self._counts)

    def loose_estimate(self) -> int:
        return self._candidates(self._loose)

    def _candidates(self, counts: list[int]) -> int:
        return min(counts) if self._match_all and counts else min(sum(counts), self._counted[0])

    def walk(self, sieve: Sieve, vicinity: Vicinity | None = None) -> None:
        if self._lists is not None:
            walk_chunks(sieve, self._words, self._lists, self.ordered, vicinity)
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
        self._text.walk(sieve, Vicinity(sieve, self._circle, self._nearest_first))
