"""How a new file joins the store. Always in this order: sync it, commit Table.meta, announce, delete."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from keyrange.errors import StorageError
from keyrange.keyfile import fs
from keyrange.keyfile.locks import LockFile, exclusive
from keyrange.meta.catalog import Catalog, Generation
from keyrange.meta.names import KEYFILE, LOG, PUBLISH_LOCK, SEGMENT, TEMPORARY, file_name, file_number
from keyrange.meta.storefile import StoreFile, StoreFileWriter, listed_keys


class Publisher:
    """`announce` tells every process the number of the generation that has been committed."""

    def __init__(self, catalog: Catalog, announce: Callable[[int], None], block_size: int) -> None:
        self.catalog, self.folder, self.block_size = catalog, catalog.folder, block_size
        self._announce = announce

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[bool]:
        """Keeps Table.meta as it is, but for what the caller publishes."""
        with exclusive(os.path.join(self.folder, PUBLISH_LOCK), wait=wait) as ours:
            if ours:
                # The last holder may have been killed between its commit and its announcement.
                self._announce(self.catalog.settled_manifest().generation)
            yield ours

    def publish(
        self,
        writer: StoreFileWriter,
        *,
        replaces: Sequence[str] = (),
        full: bool = False,
        first_log: int | None = None,
        garbage: int = 0,
    ) -> None:
        """Adds the file as the newest, or in the place of the neighbouring files that it `replaces`."""
        base = self.catalog.load()
        number = base.manifest.generation + 1
        name = file_name(number, KEYFILE if full else SEGMENT)
        names = list(base.manifest.files)
        start = names.index(replaces[0]) if replaces else len(names)
        names[start : start + len(replaces)] = [name]
        manifest = base.manifest._replace(
            generation=number,
            first_log=first_log or base.manifest.first_log,
            garbage=max(0, base.manifest.garbage + garbage),
            files=tuple(names),
        )
        # An attempt that never reached its commit may have left a file with this number.
        fs.remove(os.path.join(self.folder, file_name(number, SEGMENT if full else KEYFILE)))
        path = os.path.join(self.folder, name)
        writer.finish_as(path, manifest)
        file = StoreFile(path)
        files = [base.by_name.get(name, file) for name in names]
        self.catalog.commit(Generation(manifest, files), listed_keys([file]))
        self._announce(number)

    def sweep_if_idle(self) -> None:
        """If the lock is taken, its holder will sweep."""
        with self.locked(wait=False) as ours:
            if ours:
                self.sweep()

    def sweep(self) -> None:
        """Deletes what the current generation does not need. The caller holds the lock."""
        manifest = self.catalog.load().manifest
        with fs.storage_errors():
            names = os.listdir(self.folder)
        for name in names:
            path = os.path.join(self.folder, name)
            log = file_number(name, LOG)
            replaced = file_number(name, KEYFILE, SEGMENT) is not None and name not in manifest.files
            if replaced or (log is not None and log < manifest.first_log):
                fs.remove(path)
            elif name.endswith(TEMPORARY):
                _remove_if_abandoned(path)


def _remove_if_abandoned(path: str) -> None:
    with suppress(StorageError):
        lock = LockFile(path)
        try:
            if lock.acquire(wait=False):
                fs.remove(path)
        finally:
            lock.close()
