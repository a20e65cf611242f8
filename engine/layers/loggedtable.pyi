from keyrange.layers.layer import Layer
from keyrange.layers.logindex import LogIndex

class LoggedTable:
    index: LogIndex
    def __init__(self, index: LogIndex, tag: int, table: int, below: Layer | None) -> None: ...
    def at(self, offset: int) -> MemtableLayer: ...

class MemtableLayer(Layer):
    def first(self) -> Layer | None: ...
