"""Locks between processes that neither a fork nor a kill can leave held.

A flock belongs to the open file, so a forked child that kept its copy would hold its parent's lock after the
parent died. Every lock's descriptor is listed here, and a child closes them all without unlocking.
"""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import ClassVar

from keyrange.errors import StorageError
from keyrange.keyfile.fs import remove, storage_errors


class LockFile:
    """One descriptor to flock. Threads that must exclude each other each open their own."""

    # Held across fork, so that no descriptor is open but not yet listed.
    _guard: ClassVar = threading.RLock()
    _open: ClassVar[set["LockFile"]] = set()

    def __init__(self, path: str, *, create: bool = False) -> None:
        with self._guard, storage_errors():
            self.fd = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o666)
            self._open.add(self)

    def acquire(self, *, shared: bool = False, wait: bool = True) -> bool:
        with storage_errors():
            try:
                mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.flock(self.fd, mode if wait else mode | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def release(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)

    def close(self, *, unlock: bool = True) -> None:
        with self._guard:
            if self in self._open:
                self._open.remove(self)
                if unlock:
                    # A child forked a moment ago may not have closed its copy yet.
                    self.release()
                os.close(self.fd)
                self.fd = -1

    @classmethod
    def _close_inherited(cls) -> None:
        for lock in list(cls._open):
            lock.close(unlock=False)
        cls._guard.release()


os.register_at_fork(
    before=LockFile._guard.acquire,
    after_in_parent=LockFile._guard.release,
    after_in_child=LockFile._close_inherited,
)


@contextmanager
def exclusive(path: str, *, wait: bool = True) -> Iterator[bool]:
    """Holds `path` against every other thread and process. Yields False if it is taken and `wait` is off."""
    lock = LockFile(path, create=True)
    try:
        yield lock.acquire(wait=wait)
    finally:
        lock.close()


@contextmanager
def passing_lock(path: str, *, wait: bool = True) -> Iterator[bool]:
    """As `exclusive`, on a file that is there only while it is held. A sweep removes one that a kill has left."""
    while True:
        with closing(LockFile(path, create=True)) as lock:
            if not lock.acquire(wait=wait):
                yield False
                return
            # It may have been removed in the moment before it was locked.
            if os.fstat(lock.fd).st_nlink:
                try:
                    yield True
                finally:
                    with suppress(StorageError):
                        remove(path)
                return


def wait_for_holder(path: str) -> None:
    try:
        with closing(LockFile(path)) as lock:
            lock.acquire(shared=True)
    except StorageError as error:
        if error.errno != errno.ENOENT:
            raise
