"""The one LMDB handle that a process may have on a Table.meta, shared by its stores and safe across fork."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, ClassVar, TypeVar

import lmdb

from keyrange.errors import ClosedError, StorageError
from keyrange.keyfile import fs, syscalls
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import CATALOG
from keyrange.meta.pagecheck import PageCheck

if TYPE_CHECKING:
    Transaction = lmdb.Transaction[bytes]

Result = TypeVar("Result")
Changes = Iterable[tuple[bytes, bytes | None]]

MAX_READERS = 2048
SPARE_MAP = 16 << 20


def _open(path: str, map_size: int, *, writable: bool, lock: bool) -> lmdb.Environment:
    return lmdb.Environment(
        path,
        map_size=map_size,
        subdir=False,
        readonly=not writable,
        lock=lock,
        mode=0o666,
        readahead=False,
        max_readers=MAX_READERS,
        # A cached transaction would keep a reader slot, which a forked child then frees.
        max_spare_txns=0,
        lib_version=0,
    )


def _translate(error: lmdb.Error) -> Exception:
    code = getattr(error, "code", 0)
    if code > 0 and code != errno.EINVAL:
        return StorageError(code, os.strerror(code), CATALOG)
    return damage(f"{CATALOG} is unreadable ({error})")


def build(path: str, rows: list[tuple[bytes, bytes]]) -> None:
    """Writes a whole new LMDB file, durably."""
    size = SPARE_MAP + 4 * sum(len(key) + len(value) + 16 for key, value in rows)
    os.close(fs.create(path))
    try:
        with fs.storage_errors():
            syscalls.announce("commit", path)
            with _open(path, size, writable=True, lock=False) as env, env.begin(write=True) as transaction:
                transaction.cursor().putmulti(rows)
    except lmdb.Error as error:
        raise _translate(error) from error


class Environment:
    """No transaction outlives a call, and a fork waits for those under way."""

    _registry_lock: ClassVar = threading.RLock()
    _registry: ClassVar[dict[tuple[int, int], Environment]] = {}

    def __init__(self, path: str, identity: tuple[int, int]) -> None:
        self._path, self._identity, self._users = path, identity, 0
        self._env: lmdb.Environment | None = None
        self._opened = ExitStack()
        self._spare, self._structure_checked = SPARE_MAP, False
        # Two locks, so that a read does not wait for a commit's sync. `_writing` is taken first.
        self._writing, self._reading = threading.RLock(), threading.RLock()
        self.writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)

    @classmethod
    def acquire(cls, path: str) -> Environment:
        with fs.storage_errors():
            status = os.stat(path)
        identity = status.st_dev, status.st_ino
        with cls._registry_lock:
            shared = cls._registry.get(identity) or cls._registry.setdefault(identity, cls(path, identity))
            shared._users += 1
            return shared

    def release(self) -> None:
        with self._registry_lock:
            self._users -= 1
            if not self._users:
                del self._registry[self._identity]
                self._close()

    def get(self, *keys: bytes) -> list[bytes | None]:
        """Their values, from one transaction."""

        def read(transaction: Transaction) -> list[bytes | None]:
            for key in keys:
                self._pages.path_to(key)
            return [transaction.get(key) for key in keys]

        return self._read(read)

    def everything(self) -> tuple[dict[bytes, bytes], int]:
        """All that a walk finds, and how many entries LMDB says there are."""

        def read(transaction: Transaction) -> tuple[dict[bytes, bytes], int]:
            self._pages.whole_tree()
            return dict(transaction.cursor()), transaction.stat()["entries"]

        return self._read(read)

    def check_structure(self) -> None:
        """All of the file, free pages included. Nobody may be committing."""
        from lmdb.verify import VerifyError, verify

        try:
            with fs.storage_errors():
                problems = verify(self._path, subdir=False)
        except VerifyError as error:
            problems = [str(error)]
        if problems:
            raise damage(f"{CATALOG} is damaged ({problems[0]})")
        self._structure_checked = True

    def _read(self, read: Callable[[Transaction], Result]) -> Result:
        def run(env: lmdb.Environment) -> Result:
            while True:
                with env.begin() as transaction:
                    if self._pages.begin(transaction.id()):
                        return read(transaction)

        return self._attempt(self._reading, run)

    def settle(self) -> None:
        """A writer killed at the very end of its commit leaves it hidden from readers until the next one begins."""
        if self.writable:
            self._attempt(self._writing, lambda env: env.begin(write=True).abort())

    def commit(self, changes: Changes) -> None:
        """Applies `changes` (None deletes) in one durable transaction. The caller holds the publish lock."""
        if not self._structure_checked:
            self.check_structure()
        listed = list(changes)
        puts = [(key, value) for key, value in listed if value is not None]

        def run(env: lmdb.Environment) -> None:
            # A reader killed in mid-read would keep old pages from being reused.
            env.reader_check()
            with env.begin(write=True) as transaction:
                transaction.cursor().putmulti(puts)
                for key, value in listed:
                    if value is None:
                        transaction.delete(key)
                with fs.storage_errors():
                    syscalls.announce("commit", self._path)

        self._attempt(self._writing, run)

    def _attempt(self, lock: threading.RLock, run: Callable[[lmdb.Environment], Result]) -> Result:
        while True:
            try:
                with lock:
                    if self._env is not None:
                        return run(self._env)
                self._connect()
            except lmdb.MapFullError:
                self._spare *= 4
                self._close()
            except (lmdb.MapResizedError, lmdb.ReadersFullError):
                self._close()
            except lmdb.Error as error:
                raise _translate(error) from error

    def _connect(self) -> None:
        with self._writing, self._reading, fs.storage_errors():
            if not self._users:
                raise ClosedError("the store is closed")
            if self._env is not None:
                return
            with ExitStack() as opened:
                fd = os.open(self._path, os.O_RDONLY)
                opened.callback(os.close, fd)
                # First, because LMDB would take an empty file for a new database.
                self._pages = PageCheck(fd)
                map_size = 2 * os.fstat(fd).st_size + self._spare
                env = opened.enter_context(_open(self._path, map_size, writable=self.writable, lock=self.writable))
                if self.writable:
                    env.reader_check()
                self._env, self._opened = env, opened.pop_all()

    def _close(self) -> None:
        with self._writing, self._reading:
            self._env = None
            self._opened.close()

    @classmethod
    def _before_fork(cls) -> None:
        cls._registry_lock.acquire()
        for shared in list(cls._registry.values()):
            shared._writing.acquire()
            shared._reading.acquire()

    @classmethod
    def _after_fork(cls, *, in_child: bool = False) -> None:
        for shared in list(cls._registry.values()):
            if in_child:
                shared._close()
            shared._reading.release()
            shared._writing.release()
        cls._registry_lock.release()


os.register_at_fork(
    before=Environment._before_fork,
    after_in_parent=Environment._after_fork,
    after_in_child=lambda: Environment._after_fork(in_child=True),
)
