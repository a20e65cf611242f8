from collections.abc import Iterable

from keyrange.chunks.chunk import Chunk
from keyrange.layers.layer import Layer
from keyrange.search.ranking.sieve import Sieve

def walk_codes(sieve: Sieve, entries: Layer, chunks: list[Chunk], query: bytes, metric: int) -> None: ...
def offer_all(sieve: Sieve, ids: Iterable[bytes], records: Layer) -> None: ...
