from enum import IntEnum

from keyrange.keyfile.descriptor import Descriptor
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.logreader import LogReader
from keyrange.log.readset import ReadSet
from keyrange.log.writelock import WriteLock

class Outcome(IntEnum):
    DONE = 0
    CONFLICT = 1
    OTHER_LOG = 2
    FULL = 3
    UNWELL = 4
    BUSY = 5

class OpenLog:
    reader: LogReader
    def __init__(self, reader: LogReader, file: Descriptor) -> None: ...

class Journal:
    attention: bool
    def __init__(self, control: Control, sync: bool, notice_tag: int) -> None: ...
    @property
    def lock(self) -> WriteLock | None: ...
    @property
    def log(self) -> OpenLog | None: ...
    @property
    def has_written(self) -> bool: ...
    def use_lock(self, lock: WriteLock | None) -> None: ...
    def use_log(self, log: OpenLog | None) -> None: ...
    def append_locked(self, batch: Batch) -> int: ...
    def sync_tail(self) -> int: ...
    def append(self, batch: Batch, reads: ReadSet | None) -> int: ...
