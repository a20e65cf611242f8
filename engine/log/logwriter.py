"""The slow side of writing: preparing the next log, and whatever else stops the journal from appending."""

import os
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from keyrange.errors import ClosedError, StorageError
from keyrange.host.guards import holding
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import Retries, Wait, reentered
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.draft import LogDraft
from keyrange.log.journal import Journal, OpenLog, Outcome
from keyrange.log.logfiles import missing_log, new_header, open_log, split_position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.log.recovery import recover
from keyrange.log.writelock import WriteLock, holds_a_write_lock
from keyrange.meta.catalog import Catalog

SECURED_LOGS = 64


class Joined(Protocol):
    """What a writer needs of having joined the store's other processes; instance/membership.py provides it."""

    control: Control

    def new_write_lock(self) -> WriteLock: ...

    def require_same_page(self) -> None: ...


class LogWriter:
    """`log_size` is the capacity of the logs that this opening starts from now on. It may be changed at any time."""

    def __init__(self, catalog: Catalog, store_id: bytes, membership: Joined, journal: Journal, log_size: int) -> None:
        self._catalog, self._folder, self._store_id, self._membership = catalog, catalog.folder, store_id, membership
        self._control, self.journal, self.log_size = membership.control, journal, log_size
        # The numbers of the latest logs whose headers this opening has made durable.
        self._secured: deque[int] = deque(maxlen=SECURED_LOGS)

    def sync(self) -> None:
        """Makes every frame so far durable and visible. It does not take the write lock."""
        self._require_well()
        if self.journal.sync_tail() != Outcome.DONE:
            raise ClosedError("the store is closed")

    def secure(self, number: int) -> None:
        """Makes a log's header durable, as it must be before Table.meta names that log as the first.

        That writes out all that the log has by then, so it is best done as soon as the log has been started.
        """
        if number not in self._secured:
            self._require_well()
            if self.journal.sync_log(number) != Outcome.DONE:
                raise ClosedError("the store is closed")
            self._secured.append(number)

    def show_tail(self) -> None:
        """Makes every frame so far visible, after a sync if this opening's own frames would wait for one."""
        if self.journal.sync:
            self.sync()
        else:
            self._require_well()
            self._control.commit_tail()

    def rotate(self) -> None:
        """Seals the log unless it is empty. It syncs nothing."""
        number, end = split_position(self._control.tail)
        if end == HEADER_SIZE:
            return
        wait, retries = None, Retries(self._folder.patience, "starting a new log")
        with self.draft(None, follows=number) as draft:
            while (outcome := self.journal.start_log(draft, None)) not in (Outcome.DONE, Outcome.OVERTAKEN):
                if outcome == Outcome.BUSY:
                    wait = self.pause(wait)
                else:
                    retries.count()
                    self.mend(outcome)

    @holding
    def draft(self, batch: Batch | None, *, follows: int = 0) -> Iterator[LogDraft]:
        """Prepares a log for `Journal.start_log`, with `batch` as its first frame. It is removed unless it is used.

        With `follows`, it may only seal the log of that number.
        """
        size = 0 if batch is None else batch.size
        # A frame that would take much of the log has its room on top of the usual.
        capacity = self.log_size + (size if 2 * size > self.log_size else 0)
        with self._folder.locked_draft() as (name, file):
            draft = LogDraft(file, name, new_header(self._store_id, 0, capacity, 0), batch, follows)
            self._folder.require_anchors()
            yield draft

    def mend(self, outcome: int) -> None:
        """Removes the cause of a refusal by the journal, or raises it. BUSY is for `pause`."""
        if outcome >= Outcome.WRITE_FAILED:
            error = outcome - Outcome.WRITE_FAILED
            raise StorageError(error, os.strerror(error), self._folder.path)
        self._require_well()
        if outcome == Outcome.DIRTY:
            with self.locked():
                self._clean_up()
        self._open_tail()

    @holding
    def locked(self) -> Iterator[None]:
        """Holds the write lock for Python code, with signal handlers and garbage collections put off.

        A process that is stopped in here stops all writers, so this is only for recovering.
        """
        wait = None
        while True:
            with Uninterrupted(collections=False), self._usable_lock().attempt() as ours:
                if ours:
                    self._membership.require_same_page()
                    yield
                    return
            wait = self.pause(wait)

    def pause(self, wait: Wait | None) -> Wait:
        """Sleeps after finding the write lock taken, or raises if this thread holds one and could wait for itself.

        Returns the Wait to pass the next time.
        """
        what = f"the write lock of {self._folder.path}"
        if holds_a_write_lock():
            raise reentered(what)
        wait = wait or Wait(self._folder.patience, what)
        wait.pause()
        return wait

    def recover_from_failed_sync(self) -> None:
        """Rewrites and syncs the log if a sync has failed. Only opening calls this, so not every write retries it."""
        if self._control.failed:
            with self.locked():
                if self._control.failed:
                    recover(self._catalog, self._control, first=False, writable=True)

    def _usable_lock(self) -> WriteLock:
        if (lock := self.journal.lock) is None or not lock.usable:
            self.journal.use_lock(lock := self._membership.new_write_lock())
        return lock

    def _require_well(self) -> None:
        self._usable_lock()
        self._membership.require_same_page()
        self._control.require_room()
        if failure := self._control.failed:
            raise StorageError(
                failure,
                "syncing the log has failed, so the store accepts no writes; "
                "mend the disk, then open the store again in any process to recover",
            )

    def _clean_up(self) -> None:
        """Undoes what a writer that died or failed has left half done. The caller holds the write lock."""
        if self._control.dirty and not self._control.failed:
            recover(self._catalog, self._control, first=False, writable=True)

    def _open_tail(self) -> None:
        """Opens the log that the tail is in. The tail may leave it at any moment, which the journal then reports."""
        number = self._control.tail >> 32
        if (log := self.journal.log) is not None and log.reader.number == number:
            return
        mapped = open_log(self._folder, self._store_id, number, writable=True)
        if mapped is not None and (file := self._folder.find(mapped.reader.name, os.O_RDWR)) is not None:
            self.journal.use_log(OpenLog(mapped.reader, file))
        elif self._control.tail >> 32 == number:
            raise missing_log(number)
