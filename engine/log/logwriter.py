"""The slow side of writing: whatever stops the journal from appending is dealt with here."""

import os
from collections.abc import Iterator
from typing import Protocol

from keyrange.errors import ClosedError, StorageError
from keyrange.host.guards import holding
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import Wait, reentered
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.journal import Journal, OpenLog, Outcome
from keyrange.log.logfiles import create_log, missing_log, open_log, position, split_position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.log.recovery import recover
from keyrange.log.writelock import WriteLock, holds_a_write_lock
from keyrange.meta.catalog import Catalog


class Joined(Protocol):
    """What a writer needs of having joined the store's other processes; instance/membership.py provides it."""

    control: Control

    def new_write_lock(self) -> WriteLock: ...

    def require_same_page(self) -> None: ...


class LogWriter:
    """The methods from `make_ready` on need the write lock, which is `with writer.locked():`."""

    def __init__(self, catalog: Catalog, store_id: bytes, membership: Joined, journal: Journal, log_size: int) -> None:
        self._catalog, self._store_id, self._membership, self._log_size = catalog, store_id, membership, log_size
        self._control, self.journal = membership.control, journal

    @holding
    def locked(self) -> Iterator[None]:
        """Holds the write lock, with signal handlers and garbage collections put off."""
        wait = None
        while True:
            if (lock := self.journal.lock) is None or not lock.usable:
                self.journal.use_lock(lock := self._membership.new_write_lock())
            with Uninterrupted(collections=False), lock.attempt() as ours:
                if ours:
                    self._membership.require_same_page()
                    yield
                    return
            wait = self.pause(wait)

    def pause(self, wait: Wait | None) -> Wait:
        """Sleeps after finding the write lock taken, or raises if this thread holds one and could wait for itself.

        Returns the Wait to pass the next time.
        """
        what = f"the write lock of {self._catalog.folder.path}"
        if holds_a_write_lock():
            raise reentered(what)
        wait = wait or Wait(self._catalog.folder.patience, what)
        wait.pause()
        return wait

    def recover_from_failed_sync(self) -> None:
        """Rewrites and syncs the log if a sync has failed. Only opening calls this, so not every write retries it."""
        if self._control.failed:
            with self.locked():
                if self._control.failed:
                    recover(self._catalog, self._control, first=False, writable=True)

    def make_ready(self) -> None:
        """Cleans up after a writer that died or failed, and opens the log that the tail is in."""
        if failure := self._control.failed:
            raise StorageError(
                failure,
                "syncing the log has failed, so the store accepts no writes; "
                "mend the disk, then open the store again in any process to recover",
            )
        if self._control.dirty:
            recover(self._catalog, self._control, first=False, writable=True)
        number = self._control.tail >> 32
        if (log := self.journal.log) is None or log.reader.number != number:
            if (mapped := open_log(self._catalog.folder, self._store_id, number, writable=True)) is None:
                raise missing_log(number)
            self.journal.use_log(OpenLog(mapped.reader, self._catalog.folder.open(mapped.reader.name, os.O_RDWR)))

    def sync(self) -> None:
        """Makes every frame so far durable and visible."""
        self.make_ready()
        if self.journal.sync_tail() != Outcome.DONE:
            raise ClosedError("the store is closed")
        self._control.commit_tail()

    def has_room(self, size: int) -> bool:
        log = self.journal.log
        return log is not None and split_position(self._control.tail)[1] + size <= log.reader.capacity

    def rotate(self, room: int = 0) -> None:
        """Seals the log and starts the next, whose header says where this one ends.

        `room` is the size of a frame that must fit afterwards. An empty log that has that room is kept.
        """
        self.sync()
        number, end = split_position(self._control.tail)
        if end == HEADER_SIZE and self.has_room(room):
            return
        self._control.dirty = True
        # Other writers may get in first, so an oversized frame has its room on top of the usual.
        capacity = self._log_size + (room if 2 * room > self._log_size else 0)
        create_log(self._catalog.folder, self._store_id, number + 1, capacity, end)
        start = position(number + 1, HEADER_SIZE)
        self._control.restart(0, start, start, 0, HEADER_SIZE, True)
        self.make_ready()

    def append(self, batch: Batch) -> None:
        """Appends `batch`, rotating if need be. The frame stays invisible until `Control.commit_tail`."""
        self.make_ready()
        if self.journal.append_locked(batch) != Outcome.DONE:
            self.rotate(batch.size)
            if self.journal.append_locked(batch) != Outcome.DONE:
                raise ClosedError("the store is closed")
