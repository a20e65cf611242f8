from keyrange.layers.layer import Layer
from keyrange.search.ranking.sieve import Sieve

def walk_postings(sieve: Sieve, entries: Layer | None, rarest_first: list[int], by_score: bool) -> None: ...
