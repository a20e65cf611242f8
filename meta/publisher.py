"""How a new file joins the store. Always in this order: sync it, commit Table.meta, announce, delete."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from keyrange.host.guards import holding
from keyrange.keyfile.fs import TEMPORARY
from keyrange.keyfile.locks import Span, exclusive, is_held_here, remove_if_abandoned
from keyrange.meta.catalog import Catalog, Generation
from keyrange.meta.names import KEYFILE, LOG, PUBLISH_LOCK, SEGMENT, file_name, file_number
from keyrange.meta.storefile import StoreFile, StoreFileWriter, listed_keys, new_store_file


class Publisher:
    """`announce` tells every process the number of the generation that has been committed."""

    def __init__(self, catalog: Catalog, announce: Callable[[int], None], block_size: int) -> None:
        self.catalog, self.folder, self._block_size = catalog, catalog.folder, block_size
        self._announce = announce

    def new_file(self, sort_memory: int | None = None) -> AbstractContextManager[StoreFileWriter, None]:
        return new_store_file(self.folder, self._block_size, sort_memory)

    def is_locked_here(self) -> bool:
        return is_held_here(self.folder, PUBLISH_LOCK)

    @holding
    def locked(self, *, wait: bool = True) -> Iterator[bool]:
        """Holds the publish lock, so that only the caller can change Table.meta. Gives whether it got the lock."""
        with exclusive(self.folder, PUBLISH_LOCK, wait=wait, span=Span.SHORT) as ours:
            if ours:
                # The last holder may have been killed between its commit and its announcement.
                self._announce(self.catalog.manifest().generation)
            yield ours is not None

    def publish(
        self,
        writer: StoreFileWriter,
        *,
        replaces: Sequence[str] = (),
        full: bool = False,
        first_log: int | None = None,
        garbage: int = 0,
    ) -> None:
        """Commits a generation with the writer's file: as the newest, or in the place of the neighbours it `replaces`.

        The caller holds the publish lock. `full` makes the file a keyfile and not a segment, `first_log` is the oldest
        log that is still needed, and `garbage` is added to the estimate of dead bytes.
        """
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
        self.folder.remove(file_name(number, SEGMENT if full else KEYFILE))
        writer.finish_as(name, manifest)
        file = StoreFile(self.folder, name)
        files = [base.by_name.get(name, file) for name in names]
        self.catalog.commit(Generation(manifest, files), listed_keys([file]))
        self._announce(number)

    def sweep_if_idle(self) -> None:
        """Sweeps, unless the publish lock is taken; then its holder will."""
        with self.locked(wait=False) as ours:
            if ours:
                self.sweep()

    def sweep(self) -> None:
        """Deletes what the current generation does not need. The caller holds the lock."""
        manifest = self.catalog.load().manifest
        for name in self.folder.names():
            log = file_number(name, LOG)
            replaced = file_number(name, KEYFILE, SEGMENT) is not None and name not in manifest.files
            if replaced or (log is not None and log < manifest.first_log):
                self.folder.remove(name)
            elif name.endswith(TEMPORARY):
                remove_if_abandoned(self.folder, name)
