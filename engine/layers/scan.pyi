from collections.abc import Iterator
from typing import Any, Self

from keyrange.layers.loggedtable import MemtableLayer

ONLY_KEYS: int
ONLY_VALUES: int

class Scan:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def covered(self) -> tuple[bytes, bytes | None]: ...

def scan_rows(top: MemtableLayer, start: bytes = b"", stop: bytes | None = None) -> Iterator[tuple[bytes, bytes]]: ...
