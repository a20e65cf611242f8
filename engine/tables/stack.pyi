from keyrange.tables.layer import Layer
from keyrange.tables.logindex import LogIndex

class Stack:
    index: LogIndex
    def __init__(self, index: LogIndex, tag: int, table: int, below: Layer | None) -> None: ...
    def top(self, offset: int) -> MemtableLayer: ...

class MemtableLayer(Layer):
    def first(self) -> Layer | None: ...
