"""The slow side of writing: whatever stops the journal from appending is dealt with here."""

from keyrange.errors import ClosedError, StorageError
from keyrange.meta.catalog import Catalog
from keyrange.tables.batch import Batch
from keyrange.tables.control import Control
from keyrange.tables.journal import Journal, Outcome
from keyrange.tables.logfiles import HEADER_SIZE, create_log, missing_log, open_log, position, split_position
from keyrange.tables.recovery import recover


class LogWriter:
    """Every method needs the write lock, which is `with writer.journal`."""

    def __init__(self, catalog: Catalog, store_id: bytes, control: Control, journal: Journal, log_size: int) -> None:
        self._catalog, self._store_id, self._control, self._log_size = catalog, store_id, control, log_size
        self.journal = journal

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
        if self.journal.log is None or self.journal.log.reader.number != number:
            self.journal.log = open_log(self._catalog.folder, self._store_id, number, writable=True)
            if self.journal.log is None:
                raise missing_log(number)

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
        """Seals the log, unless it is empty and has `room`. The next one's header says where it ends."""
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
        """The frame stays invisible until `commit_tail`."""
        self.make_ready()
        while self.journal.append_locked(batch) != Outcome.DONE:
            self.rotate(batch.size)
