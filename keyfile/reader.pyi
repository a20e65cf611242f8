from collections.abc import Callable

from keyrange.keyfile.intervals import Intervals
from keyrange.keyfile.syscalls import Mapping

class Range:
    length: int
    rows: int
    live_bytes: int
    tombstones: int
    masks: Intervals | None
    def __init__(self, mapping: Mapping, offset: int, length: int, label: str | Callable[[str], Exception]) -> None: ...
    def get(self, key: bytes) -> bytes | None: ...
    def measure(self, start: bytes, stop: bytes | None) -> tuple[int, int]: ...
    def verify(self) -> None: ...
