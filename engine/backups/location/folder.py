"""A location in a folder. It goes through the file-system seam, since an object must be synced before it counts."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from keyrange.backups.location.contract import damaged
from keyrange.errors import InvalidInputError, StorageError
from keyrange.host.guards import Closing, holding
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.fs import Folder, make_folder, storage_errors, temporary_name
from keyrange.keyfile.locks import exclusive, shared
from keyrange.meta.names import CATALOG, is_sharded

SAVING_LOCK = "saving.lock"


class FolderLocation:
    streams = 3

    def __init__(self, path: str) -> None:
        self.address = os.path.abspath(path)
        if os.path.isfile(self.address):
            raise InvalidInputError(f"{self.address} is a file; backups go into a folder")
        if os.path.exists(os.path.join(self.address, CATALOG)) or is_sharded(self.address):
            raise InvalidInputError(f"{self.address} is a store, and not a location of backups")

    @holding
    def saving(self) -> Iterator[None]:
        make_folder(self.address)
        with Closing(Folder(self.address)) as folder, shared(folder, SAVING_LOCK, os.O_RDWR | os.O_CREAT):
            yield

    @holding
    def without_savers(self) -> Iterator[bool]:
        if not os.path.exists(os.path.join(self.address, SAVING_LOCK)):
            yield False
            return
        with Closing(Folder(self.address)) as folder, exclusive(folder, SAVING_LOCK, os.O_RDWR, wait=False) as ours:
            yield ours is not None

    def put(self, name: str, data: bytes) -> None:
        self._write(name, data, Folder.rename)

    def create(self, name: str, data: bytes) -> bool:
        try:
            self._write(name, data, Folder.link)
        except StorageError as error:
            if error.errno != errno.EEXIST:
                raise
            return False
        return True

    def _write(self, name: str, data: bytes, give_name: Callable[[Folder, str, str], None]) -> None:
        parent, own = os.path.split(os.path.join(self.address, name))
        make_folder(parent)
        # A draft that a kill leaves starts with its object's name, and so is pruned when that would be.
        with Closing(Folder(parent)) as folder, folder.removing(draft := f"{own}.{temporary_name()}"):
            folder.write_file(draft, data)
            give_name(folder, draft, own)
            folder.sync()

    def get(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        try:
            with Closing(Descriptor(os.path.join(self.address, name), os.O_RDONLY)) as file:
                return file.read(file.status().st_size if size is None else size, start)
        except StorageError as error:
            # Without the folder itself, it is the disk that has gone.
            if error.errno not in (errno.ENOENT, errno.EIO) or not os.path.isdir(self.address):
                raise
            raise damaged(
                name, "is missing" if error.errno == errno.ENOENT else "cannot be read from its disk"
            ) from None

    def sizes(self, folder: str, after: str = "") -> Iterator[tuple[str, int]]:
        found, folders = [], []
        with storage_errors(), suppress(FileNotFoundError), os.scandir(os.path.join(self.address, folder)) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}"
                if entry.is_dir():
                    folders += [name] if f"{name}/" > after or after.startswith(f"{name}/") else []
                elif name > after:
                    with suppress(FileNotFoundError):
                        found.append((name, entry.stat().st_size))
        yield from found
        for name in folders:
            yield from self.sizes(name, after)

    @storage_errors()
    def delete(self, names: Sequence[str]) -> None:
        paths = [os.path.split(os.path.join(self.address, name)) for name in names]
        for parent, own in paths:
            if os.path.isdir(parent):
                with Closing(Folder(parent)) as folder:
                    folder.remove(own)
