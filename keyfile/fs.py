"""The file-system seam: every change to a store's files passes through a Folder or through syscalls.pyx.

Tests watch it with `syscalls.observe` to fail any one step, or to cut the power there.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from keyrange.errors import Error, StorageError
from keyrange.host.forks import Unforkable, fork_depth
from keyrange.host.guards import Closing, Exits, holding
from keyrange.host.patience import Patience, Retries
from keyrange.keyfile.descriptor import Descriptor, storage_error
from keyrange.keyfile.syscalls import Mapping, announce

TEMPORARY = ".tmp"
# O_PATH needs no right to list the folder.
FOLDER_FLAGS = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)
NEW_FILE_FLAGS = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class Closable(Protocol):
    def close(self) -> object: ...


Kept = TypeVar("Kept", bound=Closable)


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turns the operating system's errors into StorageError."""
    try:
        yield
    except OSError as error:
        raise storage_error(error, error.filename) from error.__cause__


def lacks_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def temporary_name(suffix: str = TEMPORARY) -> str:
    return os.urandom(8).hex() + suffix


def map_whole(file: Descriptor) -> Mapping:
    """Maps all of `file`, and closes it."""
    with Closing(file):
        return file.map(file.status().st_size)


def _give_away(file: Descriptor, owner: os.stat_result, mode: int) -> None:
    # Some file systems have no owners, and root in a container may lack the right.
    with suppress(StorageError), storage_errors(), file.borrowed() as fd:
        os.fchown(fd, owner.st_uid, owner.st_gid)
        os.fchmod(fd, mode)


class Folder:
    """A folder held open. Its files are reached through its descriptor, so they stay the same files if it is moved.

    `path` is for messages only. `patience` is for the locks that are taken in the folder.
    """

    def __init__(self, path: str, patience: Patience | None = None, *, inside: "Folder | None" = None) -> None:
        self._kept = Exits()
        # Closes all that is kept, in one compiled call that no signal handler can cut short.
        self.close = self._kept.close
        directory = self.keep(Descriptor(path, FOLDER_FLAGS, inside.directory if inside else None))
        if inside:
            inside.require_anchors()
        status = directory.status()
        self.directory: Descriptor = directory
        self.path, self.identity = self.directory.path, (status.st_dev, status.st_ino)
        self.patience: Patience = patience or (inside.patience if inside else Patience())
        self._anchors: list[tuple[str, Descriptor, os.stat_result]] = []
        # The status of the file whose owner and mode root gives to what it makes here. Files left as root's would lock
        # the store's owner out.
        self.model: os.stat_result | None = inside.model if inside else None

    def keep(self, thing: Kept) -> Kept:
        """Has `thing` closed with the folder."""
        self._kept.callback(thing.close)
        return thing

    def anchor(self, name: str) -> Descriptor:
        """Opens a file for as long as the folder is open, and ties the folder to it.

        Once the name is gone or leads to another file, the store was replaced, and opening or changing files here
        raises.
        """
        file = self.keep(self.open(name))
        self._anchors.append((name, file, file.status()))
        return file

    def replaced(self) -> StorageError:
        message = "the store's files were deleted or replaced while it was open; close it and open it again"
        return StorageError(errno.ESTALE, message, self.path)

    def require_anchors(self) -> None:
        for name, file, known in self._anchors:
            found = self.status(name)
            # Overlayfs may give a file another number when it is first written to.
            if found is None or not (os.path.samestat(found, known) or os.path.samestat(found, file.status())):
                raise self.replaced()

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name)

    def status(self, name: str) -> os.stat_result | None:
        try:
            with self.directory.borrowed() as fd:
                return os.stat(name, dir_fd=fd)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise storage_error(error, self.path_of(name)) from None

    def has(self, name: str) -> bool:
        return self.status(name) is not None

    @storage_errors()
    def names(self) -> list[str]:
        # Opened anew, because threads that shared a descriptor would share its place in the listing.
        with Closing(self.open(".")) as listing, listing.borrowed() as fd:
            return os.listdir(fd)

    def open(self, name: str, flags: int = os.O_RDONLY, *, private: bool = False) -> Descriptor:
        self.require_anchors()
        if flags & os.O_CREAT and not flags & os.O_EXCL and self._is_made_for_another():
            # Only a file that was certainly made here may be given away.
            self.create_if_missing(name)
        return Descriptor(name, flags, self.directory, private=private)

    def find(self, name: str, flags: int = os.O_RDONLY, *, private: bool = False) -> Descriptor | None:
        """As `open`, but None if there is no such file."""
        try:
            return self.open(name, flags, private=private)
        except StorageError as error:
            if error.errno != errno.ENOENT:
                raise
            return None

    def create(self, name: str, *, private: bool = False) -> Descriptor:
        with storage_errors():
            announce("create", self.path_of(name))
        file = self.open(name, NEW_FILE_FLAGS, private=private)
        if self.model is not None and self._is_made_for_another():
            _give_away(file, self.model, self.model.st_mode & 0o666)
        return file

    def _is_made_for_another(self) -> bool:
        """Whether this process is root, in a store that belongs to another user."""
        return self.model is not None and self.model.st_uid != 0 and os.geteuid() == 0

    def create_if_missing(self, name: str) -> None:
        try:
            if not self.has(name):
                self.create(name).close()
        except StorageError as error:
            if error.errno != errno.EEXIST:
                raise

    def write_file(self, name: str, data: bytes | memoryview) -> None:
        """Creates a file and syncs it. Its name is durable only once the folder is synced too."""
        with Closing(self.create(name)) as file:
            file.write(data, 0)
            file.sync()

    @holding
    def removing(self, name: str) -> Iterator[None]:
        """Removes the file at the end of the block. A forked child that gets there leaves it to its parent."""
        depth = fork_depth()
        try:
            yield
        finally:
            if depth == fork_depth():
                self.discard(name)

    @holding
    def draft(self, name: str) -> Iterator[Descriptor]:
        """A new file that is removed at the end of the block, unless it has been renamed. Forked children lose it."""
        with self.removing(name), Closing(self.create(name, private=True)) as file:
            yield file

    @holding
    def locked_draft(self, suffix: str = TEMPORARY) -> Iterator[tuple[str, Descriptor]]:
        """A `draft` and its temporary name. It is locked, which tells a sweep that it is not abandoned."""
        retries = Retries(self.patience, "making a temporary file")
        while True:
            name = temporary_name(suffix)
            with self.draft(name) as file:
                # A sweep may take it in the moment before it is locked.
                if file.try_lock() and file.status().st_nlink:
                    yield name, file
                    return
            retries.count()

    @storage_errors()
    def scratch(self, *, private: bool = True) -> Descriptor:
        """A new file without a name, which goes away when it is closed."""
        name = temporary_name()
        with self.directory.borrowed() as fd:
            try:
                return Descriptor(name, NEW_FILE_FLAGS, self.directory, private=private, mode=0o600)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=fd)

    @storage_errors()
    def make_subfolder(self, name: str) -> None:
        """Makes a folder inside this one, durably, unless it is there already."""
        if not self.has(name):
            self.require_anchors()
            with suppress(FileExistsError), self.directory.borrowed() as fd:
                os.mkdir(name, dir_fd=fd)
                if self.model is not None and self._is_made_for_another():
                    with Closing(self.open(name, os.O_DIRECTORY | os.O_NOFOLLOW)) as made:
                        _give_away(made, self.model, self.directory.status().st_mode & 0o7777)
            self.sync()

    @storage_errors()
    def rename(self, source: str, target: str) -> None:
        self.require_anchors()
        announce("rename", self.path_of(source), self.path_of(target))
        with self.directory.borrowed() as fd:
            os.rename(source, target, src_dir_fd=fd, dst_dir_fd=fd)

    @storage_errors()
    def link(self, source: str, target: str) -> None:
        """Gives the file `source` a second name, which must be free."""
        self.require_anchors()
        announce("link", self.path_of(source), self.path_of(target))
        with self.directory.borrowed() as fd:
            os.link(source, target, src_dir_fd=fd, dst_dir_fd=fd)

    @storage_errors()
    def remove(self, name: str) -> None:
        self.require_anchors()
        announce("remove", self.path_of(name))
        with suppress(FileNotFoundError), self.directory.borrowed() as fd:
            os.unlink(name, dir_fd=fd)

    @storage_errors()
    def remove_tree(self, name: str) -> None:
        """Removes a folder inside this one, with all that it has."""
        with Unforkable():
            import shutil  # Slow to import, and seldom needed.

        self.require_anchors()
        with suppress(FileNotFoundError), self.directory.borrowed() as fd:
            shutil.rmtree(name, dir_fd=fd)

    def discard(self, name: str) -> None:
        """Removes a temporary file if it can; a later sweep gets what it leaves."""
        with suppress(Error):
            self.remove(name)

    @storage_errors()
    def sync(self) -> None:
        if not announce("sync_folder", self.path):
            with Closing(self.open(".")) as listing, listing.borrowed() as fd:
                os.fsync(fd)

    @holding
    def path_to(self, name: str) -> Iterator[str]:
        """A path to the file, for a library that takes nothing else. It is good until the block ends."""
        with Closing(self.open(name)) as file, file.borrowed() as fd, storage_errors():
            path = f"/proc/self/fd/{fd}"
            if not os.path.exists(path):
                path = self.path_of(name)
                if not (os.path.exists(path) and os.path.samestat(os.stat(path), file.status())):
                    raise self.replaced()
            yield path


def make_folder(path: str) -> None:
    """Like makedirs, but durable. `path` is absolute."""
    parent, name = os.path.split(path)
    if not os.path.isdir(path):
        make_folder(parent)
        with Closing(Folder(parent)) as folder:
            folder.make_subfolder(name)
