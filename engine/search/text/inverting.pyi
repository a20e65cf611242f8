from keyrange.chunks.writer import ChunkWriter

class PostingsWriter(ChunkWriter):
    def __init__(self, columns: bytes, fills: bytes, variant: int) -> None: ...
