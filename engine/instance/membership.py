"""Joining the processes that have a store open.

Everyone holds a shared flock on the folder, which keeps `repair` out. Writers also hold one on Table.meta, and the
control page is live for as long as any of them does. The first writer rebuilds the page. Asking and joining happen
under a flock on the control file, so nobody sees it half built. Forked children share their parent's membership.

A reader changes nothing. It follows the live page if there is one. Otherwise it works out a private page, and joins
again when a writer comes.
"""

import errno
import os
from time import monotonic

from keyrange.errors import ClosedError, CorruptionError, StorageError
from keyrange.host.guards import Closing
from keyrange.host.patience import Patience, Retries, Wait
from keyrange.host.watch import resume_watching
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import Span, exclusive
from keyrange.log.control import Control
from keyrange.log.controlfile import go_live, live_page, page_until_a_writer_comes, stored_page
from keyrange.log.recovery import recover
from keyrange.log.writelock import WriteLock, has_locked_byte
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CATALOG, CONTROL, LMDB_LOCK

# How long to wait for a writer whose shared memory cannot be found: a dying process loses that just before its locks.
DYING_SECONDS = 0.5


def enter(folder: Folder) -> None:
    """Takes the shared flock on the folder, waiting for a repair to end.

    It comes before any of the store's files is opened, since a repair under way is about to replace them.
    """
    presence, wait = folder.keep(folder.open(".")), Wait(folder.patience, f"the repair of {folder.path}")
    while not presence.try_lock(shared=True):
        wait.pause()
    # Version 0.1.0 has other locks, and is known by the one that its LMDB keeps.
    if (lmdb_lock := folder.status(LMDB_LOCK)) is not None and lmdb_lock.st_size:
        with Closing(folder.open(LMDB_LOCK)) as file:
            if has_locked_byte(file, 0):
                message = "a process of an earlier release of keyrange has the store open; stop it first"
                raise StorageError(errno.EBUSY, message, folder.path)


class Membership:
    """One opening's place among the store's processes, and the control page that it has found or built."""

    def __init__(self, catalog: Catalog, store_id: bytes, *, readonly: bool) -> None:
        self._catalog, self._folder, self._store_id, self._readonly = catalog, catalog.folder, store_id, readonly
        self.control = self._join_as_reader() if readonly else self._join_as_writer()

    def rejoin(self) -> None:
        """Once the page has moved: a reader finds the new one, and a writer raises."""
        if self._readonly:
            self.control = self._join_as_reader()
        else:
            self.require_same_page()

    def require_same_page(self) -> None:
        """Nobody rebuilds the page under a writer, so if it has moved, the file was overwritten from outside."""
        if self.control.moved:
            raise ClosedError("the store is closed") if self.control.retired else self._folder.replaced()

    def announce(self, generation: int) -> None:
        self.require_same_page()
        self.control.announce(generation)

    def new_write_lock(self) -> WriteLock:
        resume_watching()
        file = self._folder.keep(self._folder.open(CONTROL, os.O_RDWR, private=True))
        return WriteLock(self.control, file, self._writers)

    def _join_as_writer(self) -> Control:
        folder = self._folder
        folder.create_if_missing(CONTROL)
        with exclusive(folder, CONTROL, os.O_RDONLY, span=Span.INSTANT):
            if (control := self._live_page()) is None:
                control = stored_page(folder, self._store_id)
                recover(self._catalog, control, first=True, writable=True)
                go_live(folder, control)
            # Table.meta as the only anchor would miss a restore that copies just what differs, as rsync does.
            folder.anchor(CONTROL)
            self._writers = folder.keep(folder.open(CATALOG))
            if not self._writers.try_lock(shared=True):
                raise StorageError(errno.EBUSY, "another program has locked it", self._writers.path)
        return control

    def _join_as_reader(self) -> Control:
        folder = self._folder
        retries = Retries(folder.patience, "opening the store")
        while True:
            if folder.has(CONTROL):
                with exclusive(folder, CONTROL, os.O_RDONLY, span=Span.INSTANT):
                    if (live := self._live_page()) is not None:
                        return live
                    control = page_until_a_writer_comes(folder, self._store_id)
            else:
                control = Control(0)
                control.await_file(folder.directory)
            # Without the lock, so a writer may come meanwhile and change what is being read.
            try:
                recover(self._catalog, control, first=True, writable=False)
            except CorruptionError:
                if not control.moved:
                    raise
            if not control.moved:
                return control
            retries.count()

    def _live_page(self) -> Control | None:
        """The writers' page, or None if no writer has the store open. The caller holds the lock on the control file."""
        wait, started = Wait(Patience(), "a dying writer"), monotonic()
        while self._has_writer():
            if (control := live_page(self._folder, self._store_id, writable=not self._readonly)) is not None:
                return control
            if monotonic() - started > DYING_SECONDS:
                message = (
                    "another container has the store open, and on this file system they would have to share memory; "
                    "give both one IPC namespace, or keep the store on ext4 or XFS"
                )
                raise StorageError(errno.EBUSY, message, self._folder.path)
            wait.pause()
        return None

    def _has_writer(self) -> bool:
        with Closing(self._folder.open(CATALOG, private=True)) as probe:
            return not probe.try_lock()
