from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.intervals import Intervals
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.writer import RangeWriter

class Rewrite:
    offset: int
    length: int
    tombstones: int

class Copy(Rewrite):
    def __init__(self, source: Range) -> None: ...

class Merge(Rewrite):
    masks: Intervals | None
    def __init__(self, sources: list[Cursor], oldest: bool) -> None: ...

def write_ranges(writer: RangeWriter, rewrites: list[Rewrite]) -> None: ...
