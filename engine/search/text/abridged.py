"""Searching for words when an access key may see only some of the columns that the text index covers.

The index cannot tell which column a word is in, and its counts include the hidden ones. So it only offers candidates.
A second criterion reads the visible columns of each and scores them, with weights that depend on no record.
"""

from collections.abc import Sequence

from keyrange.records.reading import Reading
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import BEST_FIRST, AccessPath, Clause, ClauseMaker
from keyrange.search.ranking.criterion import Criterion
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.clause import TextClause
from keyrange.search.text.kind import TextKind

# The number of terms that a text is taken to have on average, and the rarity of every term.
USUAL_LENGTH, RARITY = 16, 1.0
# The planner is told that one record in this many is a candidate. The true number would show in `explain`, and in
# which hits an approximate search finds.
RECORDS_PER_CANDIDATE = 16


class AbridgedTextKind(TextKind):
    """Its index has the analyzer of the visible columns, and the postings of all."""

    def clause_makers(self) -> Sequence[ClauseMaker]:
        # The sieve takes the score of the later criterion.
        return self._candidates, self._visible_words

    def _candidates(self, reading: Reading, conditions: Conditions) -> Clause | None:
        text = self.clause(reading, conditions)
        return None if text is None else Candidates(text, reading)

    def _visible_words(self, reading: Reading, conditions: Conditions) -> Clause | None:
        # It needs a criterion of its own, since the sieve skips the one that a walk of the postings vouches for.
        text = self.clause(reading, conditions)
        return None if text is None else VisibleWords(text)


class Candidates(Clause, AccessPath):
    """The records that have the words in any column, in no order."""

    driver = TextClause.driver

    def __init__(self, text: TextClause, reading: Reading) -> None:
        self._text, self._records, self.wants_chunks = text, reading.records, text.wants_chunks

    def criterion(self, weights: Weights | None) -> Criterion:
        return self._text.criterion(None)

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return (self,)

    @property
    def columns(self) -> str:
        return self._text.columns

    def estimate(self) -> int:
        return self._records.estimate(b"", None) // RECORDS_PER_CANDIDATE + 1

    def walk(self, sieve: Sieve) -> None:
        self._text.paths(ranks=False)[0].walk(sieve)


class VisibleWords(Clause):
    order = BEST_FIRST

    def __init__(self, text: TextClause) -> None:
        self._text = text

    def criterion(self, weights: Weights | None) -> Criterion:
        return self._text.criterion([USUAL_LENGTH, *[RARITY] * self._text.term_count])

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return ()

    def test_cost(self) -> int:
        return USUAL_LENGTH
