from collections.abc import Iterator

from keyrange.chunks.keys import ListedChunk
from keyrange.layers.layer import Layer

def open_chunk(entries: Layer, listed: ListedChunk) -> Chunk: ...

class Chunk:
    listed: ListedChunk
    start: bytes
    records: int
    variant: int
    dead_count: int
    stored_dead_count: int
    live_count: int
    charge: int
    has_moves: bool
    dead: bytes | None
    def relisted(self) -> ListedChunk: ...
    def live_number(self, entries: Layer, id: bytes) -> int | None: ...
    def live_ids(self, entries: Layer) -> Iterator[bytes]: ...
    def live_charges(self, entries: Layer) -> int: ...
    def has_moved(self, number: int) -> bool: ...
    def without(self, entries: Layer, ids: list[bytes], are_moves: bool = False) -> Chunk: ...
