from keyrange.chunks.chunk import Chunk
from keyrange.layers.layer import Layer
from keyrange.search.text.variants.kept import KeptOfIndex
from keyrange.search.text.variants.wording import Wording

class Sources:
    def __init__(self, entries: Layer, chunks: list[Chunk], wording: Wording, kept: KeptOfIndex) -> None: ...
    def estimate(self, slot: int) -> int: ...
