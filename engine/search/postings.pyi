from keyrange.search.sieve import Sieve
from keyrange.tables.layer import Layer

def walk_postings(sieve: Sieve, entries: Layer | None, rarest_first: list[int], by_score: bool) -> None: ...
