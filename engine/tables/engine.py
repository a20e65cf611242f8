"""One opening of a store: the parts of the table layer, put together."""

import os
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Protocol
from weakref import WeakSet, finalize

from keyrange.errors import ClosedError, Error, ReadOnlyError, StorageError
from keyrange.keyfile import Extent
from keyrange.meta.catalog import Catalog
from keyrange.meta.publisher import Publisher
from keyrange.meta.rows import Row
from keyrange.tables.background import logger
from keyrange.tables.batch import Batch
from keyrange.tables.creation import ensure_store
from keyrange.tables.follower import Follower
from keyrange.tables.journal import Outcome
from keyrange.tables.logfiles import HEADER_SIZE, position, split_position
from keyrange.tables.logwriter import LogWriter
from keyrange.tables.membership import Membership
from keyrange.tables.readset import ReadSet
from keyrange.tables.rules import Warden
from keyrange.tables.settings import Settings
from keyrange.tables.upkeep import Upkeep
from keyrange.tables.view import View

# A longer log is flushed on closing, so that opening does not depend on how much was written.
LOG_LEFT_AT_CLOSE = 128 << 10

_open_engines: WeakSet["Engine"] = WeakSet()


class Endable(Protocol):
    def end(self) -> None: ...


class Home(Protocol):
    """Where tenants are: one store, or the shards of one."""

    def engine_for(self, prefix: bytes) -> "Engine": ...
    def stay(self, prefix: bytes) -> AbstractContextManager[object]:
        """Keeps the tenant from moving meanwhile."""


class Engine:
    def __init__(self, folder: str, settings: Settings, *, create: bool) -> None:
        settings.check()
        self.folder, self.settings, self.closed = os.path.realpath(folder), settings, False
        ensure_store(self.folder, create=create and not settings.readonly, log_size=settings.log_size)
        with ExitStack() as opened:
            self.catalog = Catalog(self.folder)
            opened.callback(self.catalog.close)
            store_id = self.catalog.load().manifest.store_id
            self._membership = Membership(self.catalog, store_id, settings)
            opened.callback(self._membership.leave)
            self.control, self.journal = self._membership.control, self._membership.journal
            opened.callback(self.journal.close)
            self.follower = Follower(self.catalog, self.control)
            self.follower.now()
            self.writer = LogWriter(self.catalog, store_id, self.control, self.journal, settings.log_size)
            self.publisher = Publisher(self.catalog, self.control.announce, settings.block_size)
            # Snapshots and transactions in users' hands, which closing ends.
            self.scopes: WeakSet[Endable] = WeakSet()
            self.warden: Warden | None = None
            # Of a shard: its folder inside the sharded store's.
            self.subfolder = ""
            self._start_upkeep()
            if not settings.readonly:
                self.publisher.sweep_if_idle()
                try:
                    self.upkeep.resume()
                except BaseException:
                    self.upkeep.stop()
                    raise
            # Also runs for a store that is dropped without being closed.
            self._release = finalize(self, opened.pop_all().close)
            self._release.atexit = False
        _open_engines.add(self)

    def _start_upkeep(self) -> None:
        self.upkeep = Upkeep(self.publisher, self.control, self.writer, self.follower, self.settings.auto_compact)
        self._closing = threading.Lock()

    def engine_for(self, prefix: bytes) -> "Engine":
        """With `stay`, this makes a plain store the Home of all its tenants."""
        return self

    def stay(self, prefix: bytes) -> AbstractContextManager[object]:
        return nullcontext()

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError("the store is closed")

    def require_writable(self) -> None:
        """Also hands over a failure of background work, once."""
        self.require_open()
        if self.settings.readonly:
            raise ReadOnlyError("the store was opened read-only")
        self.upkeep.failures.raise_pending()

    def commit(self, batch: Batch, reads: ReadSet | None = None, view: View | None = None) -> bool:
        """Appends `batch`; or returns False if `reads`, which were made in `view`, have changed."""
        while True:
            outcome = self.journal.append(batch, reads) if not self.settings.readonly else Outcome.UNWELL
            if outcome in (Outcome.DONE, Outcome.CONFLICT):
                return outcome == Outcome.DONE
            self.require_writable()
            if outcome == Outcome.FULL:
                self.upkeep.make_room(batch.size)
                continue
            with self.journal:
                self.writer.make_ready()
            if reads is not None and view is not None and not self.unchanged(reads, view):
                return False

    def sync(self) -> None:
        """Makes every write so far survive power loss, whatever the settings."""
        with self.journal:
            self.writer.sync()

    def located(self, row: Row | None) -> list[Extent]:
        """A table's extents as users see them."""
        return (
            [extent._replace(file=os.path.join(self.subfolder, extent.file)) for extent in row.extents] if row else []
        )

    def unchanged(self, reads: ReadSet, view: View) -> bool:
        """Checks `reads` against all that is visible. A log that has gone unread counts as a change."""
        current, committed = self.follower.now()
        logs = {log.number: log.log for log in (*view.logs, *current.logs)}
        last, end = split_position(committed)
        while (number := reads.since >> 32) < last:
            if number not in logs or number + 1 not in logs:
                return False
            if reads.conflicts(logs[number], logs[number + 1].previous_end):
                return False
            reads.since = position(number + 1, HEADER_SIZE)
        return last in logs and not reads.conflicts(logs[last], end)

    def close(self) -> None:
        with self._closing:
            if self.closed:
                return
            try:
                self.upkeep.stop()
                if self.journal.has_written:
                    self._settle_log()
                self.upkeep.failures.raise_pending()
            finally:
                self._shut()

    def _settle_log(self) -> None:
        if not self.control.failed:
            with self.journal:
                self.writer.sync()
                self.control.attest_synced()
            try:
                if split_position(self.control.tail)[1] > LOG_LEFT_AT_CLOSE:
                    self.upkeep.flush()
                self.upkeep.flush_sealed()
            except StorageError as error:
                logger().warning("the log is safe, but could not be flushed on closing: %s", error)

    def _shut(self) -> None:
        self.closed = True
        for scope in list(self.scopes):
            scope.end()
        self.follower.close()
        self._release()

    def _renew_after_fork(self) -> None:
        self.follower.renew_after_fork()
        self._start_upkeep()
        try:
            self._membership.rejoin_after_fork()
        except Error:
            # The folder has gone; that must not break a fork made for something else.
            with suppress(Error):
                self._shut()


def _renew_all_after_fork() -> None:
    for engine in list(_open_engines):
        if not engine.closed:
            engine._renew_after_fork()


os.register_at_fork(after_in_child=_renew_all_after_fork)
