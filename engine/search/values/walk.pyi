from keyrange.layers.layer import Layer
from keyrange.search.ranking.sieve import Sieve

def walk_values(
    sieve: Sieve,
    entries: Layer | None,
    type: int,
    bounds: list[tuple[bytes, bytes | None]],
    leads: bool,
    descending: bool,
    hashed: bool = False,
    by_id: bool = False,
) -> None: ...
