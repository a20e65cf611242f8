"""Joining the processes that have a store open.

Each holds a shared flock on the folder. Whoever can get it exclusively is alone, and rebuilds the control
page. Both steps happen under a flock on the control file, so nobody sees the page half built.
"""

import os

from keyrange.keyfile import fs
from keyrange.keyfile.locks import LockFile
from keyrange.keyfile.syscalls import Mapping
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CONTROL
from keyrange.tables.control import Control
from keyrange.tables.journal import Journal
from keyrange.tables.recovery import recover
from keyrange.tables.settings import Settings

PAGE_SIZE = 4096


def witness_seed(store_id: bytes) -> int:
    return int.from_bytes(store_id[:8], "little")


@fs.storage_errors()
def map_control(path: str, *, writable: bool) -> Mapping:
    fd = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
    try:
        size = os.fstat(fd).st_size
        if writable and size < PAGE_SIZE:
            # Written, not left as a hole: filling a hole through the mapping could fail on a full disk.
            os.pwrite(fd, bytes(PAGE_SIZE - size), size)
        return Mapping(fd, PAGE_SIZE, path, writable)
    finally:
        os.close(fd)


class Membership:
    control: Control
    journal: Journal

    def __init__(self, catalog: Catalog, store_id: bytes, settings: Settings) -> None:
        self._folder = catalog.folder
        self._path = os.path.join(self._folder, CONTROL)
        self._locks: list[LockFile] = []
        try:
            self._join(catalog, witness_seed(store_id), settings)
        except BaseException:
            self.leave()
            raise

    def _join(self, catalog: Catalog, seed: int, settings: Settings) -> None:
        exists = os.path.exists(self._path)
        writable = not settings.readonly or os.access(self._path if exists else self._folder, os.W_OK)
        if writable or exists:
            alive, joining = self._open_locks()
            joining.acquire()
            first = alive.acquire(wait=False)
            if writable or not first:
                self.control = Control(map_control(self._path, writable=writable), seed)
                self.journal = Journal(self.control, joining.fd, settings.sync)
                if first:
                    recover(catalog, self.control, first=True, writable=not settings.readonly)
                elif not settings.readonly:
                    with self.journal:
                        if self.control.dirty or self.control.failed:
                            recover(catalog, self.control, first=False, writable=True)
                alive.acquire(shared=True)
                joining.release()
                return
        # Unwritable, with no live page to follow: the store is read as it is now.
        self.control = Control(None, seed)
        self.journal = Journal(self.control, -1, settings.sync)
        recover(catalog, self.control, first=True, writable=False)
        self.leave()

    def _open_locks(self) -> list[LockFile]:
        self._locks = [LockFile(self._folder)]
        self._locks.append(LockFile(self._path, create=not os.path.exists(self._path)))
        return self._locks

    def rejoin_after_fork(self) -> None:
        self.journal.renew(-1)
        if self._locks:
            alive, joining = self._open_locks()
            alive.acquire(shared=True)
            self.journal.renew(joining.fd)

    def leave(self) -> None:
        while self._locks:
            self._locks.pop(0).close()
