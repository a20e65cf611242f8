from keyrange.chunks.chunk import Chunk
from keyrange.chunks.writer import ChunkWriter
from keyrange.layers.layer import Layer

class CodesWriter(ChunkWriter):
    def __init__(self, number: int, fills: bytes, dims: int, metric: int) -> None: ...

class CodesCheck:
    def __init__(self, number: int, fills: bytes, dims: int, entries: Layer, chunk: Chunk) -> None: ...
    def __call__(self, number: int, stored: bytes) -> bool: ...
