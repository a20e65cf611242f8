from collections.abc import Iterator

from keyrange.keyfile.syscalls import Mapping
from keyrange.log.batch import Batch

HEADER_SIZE: int
EVERYTHING: int

class LogReader:
    mapping: Mapping
    name: str
    number: int
    salt: int
    capacity: int
    previous_end: int
    def __init__(self, mapping: Mapping, name: str, number: int, salt: int, previous_end: int) -> None: ...
    def sound_part(self, size: int) -> tuple[int, int, int]: ...
    def leftovers(self, end: int, size: int) -> tuple[int, int]: ...
    def salvage(self, size: int) -> Iterator[tuple[int, int, Batch | None]]: ...
    def tables_at(self, offset: int, end: int) -> list[bytes]: ...
