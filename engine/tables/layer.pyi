from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.intervals import Intervals
from keyrange.keyfile.reader import Range

class Layer:
    below: Layer | None
    masks: Intervals | None
    def totals(self) -> tuple[int, int]: ...
    def rows(self) -> Cursor: ...

class ExtentLayer(Layer):
    def __init__(self, range: Range, below: ExtentLayer | None) -> None: ...
