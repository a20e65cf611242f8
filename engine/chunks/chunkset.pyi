from collections.abc import Iterator

from keyrange.chunks.chunk import Chunk
from keyrange.layers.layer import Layer

class ChunkSet:
    version: bytes | None
    chunks: list[Chunk]
    marks: int
    has_loose: bool
    searches: int

def chunks_of(entries: Layer | None) -> ChunkSet: ...
def marked_ids(entries: Layer, moved: bool = False) -> Iterator[bytes]: ...
def charged_bytes(entries: Layer) -> int | None: ...
