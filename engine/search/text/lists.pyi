from keyrange.chunks.chunk import Chunk
from keyrange.layers.layer import Layer
from keyrange.search.ranking.bitmap import IdBitmap

class TermLists:
    counts: list[int]
    def __init__(self, entries: Layer, chunks: list[Chunk], terms: list[bytes]) -> None: ...
    def add_ids(self, bitmap: IdBitmap, term: int) -> None: ...

def add_loose_ids(bitmap: IdBitmap, entries: Layer, term: bytes) -> None: ...
