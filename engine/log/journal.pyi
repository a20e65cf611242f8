from collections.abc import Callable
from enum import IntEnum

from keyrange.keyfile.descriptor import Descriptor
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.draft import LogDraft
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
    DIRTY = 6
    OWN_LOG = 7
    UNADMITTED = 8
    OVERTAKEN = 9
    WRITE_FAILED = 100

class OpenLog:
    reader: LogReader
    def __init__(self, reader: LogReader, file: Descriptor) -> None: ...

class Journal:
    attention: bool
    slow_commit: Callable[[], Callable[[Batch], bool] | None] | None
    allowance: int
    large_frame: int
    def __init__(self, control: Control, directory: Descriptor, sync: bool, notice_tag: int) -> None: ...
    @property
    def sync(self) -> bool: ...
    @property
    def lock(self) -> WriteLock | None: ...
    @property
    def log(self) -> OpenLog | None: ...
    @property
    def has_written(self) -> bool: ...
    def use_lock(self, lock: WriteLock | None) -> None: ...
    def use_log(self, log: OpenLog | None) -> None: ...
    def drop_stale_log(self) -> None: ...
    def note_admitted(self, batch: Batch) -> None: ...
    def append(self, batch: Batch, reads: ReadSet | None) -> int: ...
    def try_append(self, batch: Batch, reads: ReadSet | None) -> int: ...
    def start_log(self, draft: LogDraft, reads: ReadSet | None) -> int: ...
    def sync_tail(self) -> int: ...
    def attest_synced(self) -> None: ...
