"""Writing Table.meta, through LMDB. pages.py reads it.

LMDB is open only for the length of one commit, and without its own locks: the publish lock keeps writers apart.
"""

import errno
import os
from collections.abc import Iterable

import lmdb
from lmdb.verify import VerifyError, verify

from keyrange.errors import StorageError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import Closing
from keyrange.keyfile import syscalls
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.fs import Folder
from keyrange.meta.names import CATALOG

KeyChanges = Iterable[tuple[bytes, bytes | None]]

# What LMDB's map gets at first, beyond twice the size of the file.
SPARE_MAP = 16 << 20
# How often a commit is tried. The spare part is made four times as large each time that the map is too small.
MAP_ATTEMPTS = 12
NEARLY_FULL = 256 << 10


def commit(folder: Folder, name: str, changes: KeyChanges) -> None:
    """Applies `changes` (None deletes) in one durable transaction. An empty file becomes a new database."""
    listed = list(changes)
    with folder.path_to(name) as path:
        for attempt in range(MAP_ATTEMPTS):
            try:
                _apply(path, 2 * os.path.getsize(path) + SPARE_MAP * 4**attempt, listed, folder.path_of(name))
                return
            except lmdb.MapFullError:
                continue
            except lmdb.Error as error:
                code = getattr(error, "code", 0)
                # That is LMDB's word for a short write, which is what a disk that fills halfway gives.
                if code == errno.EIO and (disk := os.statvfs(path)).f_bavail * disk.f_frsize < NEARLY_FULL:
                    code = errno.ENOSPC
                if code > 0 and code != errno.EINVAL:
                    raise StorageError(code, os.strerror(code), CATALOG) from error
                raise damage(f"{CATALOG} is unreadable ({error})") from error
    raise StorageError(errno.EFBIG, os.strerror(errno.EFBIG), CATALOG)


def _apply(path: str, map_size: int, changes: list[tuple[bytes, bytes | None]], shown_path: str) -> None:
    # A child forked meanwhile could never open the file: lmdb would count it as open, and hang closing it.
    with (
        Unforkable(),
        Closing(lmdb.Environment(path, map_size, subdir=False, lock=False, readahead=False, lib_version=0)) as env,
        env.begin(write=True) as transaction,
    ):
        transaction.cursor().putmulti([(key, value) for key, value in changes if value is not None])
        for key, value in changes:
            if value is None:
                transaction.delete(key)
        syscalls.announce("commit", shown_path)


def zero(folder: Folder, spans: Iterable[tuple[int, int]]) -> None:
    """Overwrites each (offset, size) of Table.meta with zeros, durably. Nobody may be committing."""
    with Closing(folder.open(CATALOG, os.O_RDWR)) as file:
        for offset, size in spans:
            if file.read(size, offset).strip(b"\0"):
                file.write(bytes(size), offset)
        file.sync()


def check_structure(folder: Folder) -> None:
    """Checks every page of Table.meta, free ones included, since LMDB trusts them all. Nobody may be committing."""
    try:
        with folder.path_to(CATALOG) as path:
            problems = verify(path, subdir=False)
    except VerifyError as error:
        problems = [str(error)]
    if problems:
        raise damage(f"{CATALOG} is damaged ({problems[0]})")
