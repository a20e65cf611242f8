"""A search by slots, as a clause and an access path."""

from keyrange.records.reading import Reading
from keyrange.search.arguments import Weights
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.clause import TextClause
from keyrange.search.text.index import TextIndex
from keyrange.search.text.variants.kept import kept_of
from keyrange.search.text.variants.slots import Interpretation
from keyrange.search.text.variants.sources import Sources
from keyrange.search.text.variants.walking import walk_variants
from keyrange.search.text.variants.wording import Wording
from keyrange.search.text.vicinity import Vicinity
from keyrange.search.tuning import WORDING_COST


class VariantsClause(TextClause):
    __slots__ = "_asked", "_places", "_sources", "_wording"

    def __init__(self, reading: Reading, index: TextIndex, asked: Interpretation) -> None:
        places: dict[bytes, int] = {}
        # For each slot, where its rarity terms are among the clause's.
        self._places = [[places.setdefault(term, len(places)) for term in slot.rarity_terms()] for slot in asked.slots]
        super().__init__(reading, index, list(places), any(slot.is_required for slot in asked.slots))
        self._asked, self._wording = asked, Wording(asked, index.analyzer)
        kept, entries = kept_of(reading.address(index.number)[1]), self._postings
        self._sources = Sources(entries.first() or entries, self._chunks.chunks, self._wording, kept)

    def criterion(self, weights: Weights | None) -> Wording:
        if weights is not None:
            slots = zip(self._asked.slots, self._places, strict=True)
            rarities = [min([weights[1 + place] for place in places]) * slot.repeats for slot, places in slots]
            self._wording.weigh(weights[0], rarities)
        return self._wording

    def test_cost(self) -> int:
        return WORDING_COST * super().test_cost()

    def _by_slot(self, counts: list[int]) -> list[int]:
        return [max([counts[place] for place in places]) if counts else 0 for places in self._places]

    def _candidates(self, by_slot: list[int]) -> int:
        required = [count for count, slot in zip(by_slot, self._asked.slots, strict=True) if slot.is_required]
        return min(required) if self._match_all else min(sum(by_slot), self._counted[0])

    def estimate(self) -> int:
        by_slot = self._by_slot(self._counts)
        for number, slot in enumerate(self._asked.slots if self._chunks.chunks else ()):
            if slot.is_open:
                by_slot[number] = max(by_slot[number], self._sources.estimate(number))
        return max(1, self._candidates(by_slot))

    def loose_estimate(self) -> int:
        return self._candidates(self._by_slot(self._loose))

    def walk(self, sieve: Sieve, vicinity: Vicinity | None = None) -> None:
        # A prefix comes last, since its own count says nothing of how many words start so.
        costs = [
            (not slot.is_required, slot.is_open, count)
            for slot, count in zip(self._asked.slots, self._by_slot(self._counts), strict=True)
        ]
        order = sorted(range(len(costs)), key=costs.__getitem__)
        loose = self._postings if self._chunks.has_loose else None
        walk_variants(sieve, self._sources, loose, order, self.ordered, vicinity)
