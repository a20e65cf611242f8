from keyrange.layers.layer import Layer
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.words import Words

def walk_postings(
    sieve: Sieve, words: Words, entries: Layer | None, rarest_first: list[int], by_score: bool
) -> None: ...
