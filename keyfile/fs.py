"""The file-system seam: every change to a store's files passes through here or through syscalls.pyx.

Tests watch it with `syscalls.observe` to fail any one step, or to cut the power there.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from keyrange.errors import Error, StorageError
from keyrange.keyfile.syscalls import Mapping, announce, sync, write


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turns the operating system's errors into StorageError."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise StorageError(error.errno, error.strerror, error.filename) from error


@storage_errors()
def create(path: str) -> int:
    """Returns a descriptor of a new file."""
    announce("create", path)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)


@storage_errors()
def rename(source: str, target: str) -> None:
    announce("rename", source, target)
    os.rename(source, target)


@storage_errors()
def remove(path: str) -> None:
    announce("remove", path)
    with suppress(FileNotFoundError):
        os.unlink(path)


@storage_errors()
def sync_folder(path: str) -> None:
    if announce("sync_folder", path):
        return
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_file(path: str, *pieces: bytes | memoryview) -> None:
    """Creates a file and syncs it. Its name is durable only once the folder is synced too."""
    fd = create(path)
    try:
        offset = 0
        for piece in pieces:
            write(fd, piece, offset, path)
            offset += len(piece)
        sync(fd, path)
    finally:
        os.close(fd)


def map_file(path: str) -> Mapping:
    """Maps a whole file. FileNotFoundError passes, because to a reader it means "look again"."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return Mapping(fd, os.fstat(fd).st_size, path)
    finally:
        os.close(fd)
