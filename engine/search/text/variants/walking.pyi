from keyrange.layers.layer import Layer
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.text.variants.sources import Sources
from keyrange.search.text.vicinity import Vicinity

def walk_variants(
    sieve: Sieve, sources: Sources, loose: Layer | None, order: list[int], by_score: bool, vicinity: Vicinity | None
) -> None: ...
