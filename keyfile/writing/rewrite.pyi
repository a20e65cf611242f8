from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping
from keyrange.keyfile.writing.writer import RangeWriter

class Rewrite:
    offset: int
    length: int
    size: int | None
    timed: bool

class CopyBytes(Rewrite):
    def __init__(self, mapping: Mapping, offset: int, length: int) -> None: ...

class Copy(CopyBytes):
    source: Range
    def __init__(self, source: Range, checked: bool = False) -> None: ...

class Merge(Rewrite):
    def __init__(self, sources: list[Cursor], oldest: bool, start: bytes = b"", stop: bytes | None = None) -> None: ...
    def extend(self, sources: list[Cursor], start: bytes, stop: bytes | None) -> None: ...

def write_ranges(writer: RangeWriter, rewrites: list[Rewrite]) -> None: ...
def write_pairs(writer: RangeWriter, pairs: list[tuple[bytes, bytes]]) -> tuple[int, int]: ...
