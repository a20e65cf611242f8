from keyrange.chunks.keys import ListedChunk, Rows

class ChunkWriter:
    records: int
    total_size: int
    is_full: bool
    def add(self, id: bytes, stored: bytes) -> bool: ...
    def finish(self) -> tuple[ListedChunk, Rows]: ...
