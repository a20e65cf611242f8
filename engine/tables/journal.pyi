from enum import IntEnum

from keyrange.tables.batch import Batch
from keyrange.tables.control import Control
from keyrange.tables.logreader import LogReader
from keyrange.tables.readset import ReadSet

class Outcome(IntEnum):
    DONE = 0
    CONFLICT = 1
    OTHER_LOG = 2
    FULL = 3
    UNWELL = 4

class OpenLog:
    reader: LogReader
    fd: int
    def __init__(self, reader: LogReader, fd: int) -> None: ...

class Journal:
    log: OpenLog | None
    attention: bool
    has_written: bool
    def __init__(self, control: Control, lock_fd: int, sync: bool) -> None: ...
    def renew(self, lock_fd: int) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def append_locked(self, batch: Batch) -> int: ...
    def sync_tail(self) -> int: ...
    def append(self, batch: Batch, reads: ReadSet | None) -> int: ...
