"""How files join and leave the store. Always in this order: sync, commit Table.meta, announce, delete."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from keyrange.errors import StorageError
from keyrange.host.guards import GuardStack, holding
from keyrange.keyfile.fs import TEMPORARY, lacks_room
from keyrange.keyfile.locks import Span, exclusive, is_held_here, remove_if_abandoned
from keyrange.meta.catalog import Catalog, read_manifest_copy, write_manifest_copy
from keyrange.meta.drafts import CLAIM, LOADED, token_of
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import KEYFILE, LOG, MANIFEST, PUBLISH_LOCK, SEGMENT, file_number, name_of
from keyrange.meta.revision import Revision


class Publisher:
    """`announce` tells every process the number of the generation that has been committed.

    `logged_loads` gives the tokens of the loads that the logs from a given number on have committed.
    """

    def __init__(
        self, catalog: Catalog, announce: Callable[[int], None], logged_loads: Callable[[int], set[str]]
    ) -> None:
        self.catalog, self.folder = catalog, catalog.folder
        self._announce, self._logged_loads = announce, logged_loads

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

    def revise(self, edit: Callable[[Revision], bool | None]) -> bool:
        """Commits the generation that `edit` makes of the current one, unless it returns False. Returns which."""
        with self.locked():
            revision = Revision(self.catalog.load())
            try:
                if edit(revision) is False:
                    return False
                if revision.added:
                    self.folder.sync()
                manifest = revision.manifest()
                known = dict(revision.base.mapped.copy()) | revision.added
                self.catalog.commit(
                    Generation(self.folder, manifest, self.catalog.manifest, known), revision.changed_tables
                )
                self._announce(manifest.generation)
            finally:
                # It also gives back the room of files that have not become part of the store. If it fails, a later
                # one will do.
                del revision
                with suppress(StorageError):
                    self.sweep()
        return True

    def upgrade(self) -> None:
        """Commits the manifest in today's format, which keeps earlier releases out. No row is rewritten."""
        if self.catalog.manifest().format == 1:
            self.revise(lambda revision: revision.base.manifest.format == 1)

    def sweep_if_idle(self) -> None:
        """Sweeps, unless the publish lock is taken; then its holder will."""
        with self.locked(wait=False) as ours:
            if ours:
                self.sweep()

    def sweep(self) -> None:
        """Deletes what the current generation does not need. The caller holds the lock."""
        manifest, grouped, unneeded = self.catalog.manifest(), dict[str, list[str]](), []
        for name in set(self.folder.names()).difference(map(name_of, manifest.file_ids)):
            log, number = file_number(name, LOG), file_number(name, KEYFILE, SEGMENT)
            if number is not None and number >= manifest.next_file:
                self.folder.remove(name)
            elif number is not None or (log is not None and log < manifest.first_log):
                unneeded.append(name)
            elif (token := token_of(name)) is not None:
                grouped.setdefault(token, []).append(name)
            elif name.endswith(TEMPORARY):
                remove_if_abandoned(self.folder, name)
        with GuardStack() as held:
            abandoned = [token for token in grouped if self._take_claim(token, held.enter)]
            names = [name for token in abandoned for name in grouped[token]]
            # Asked once their claims are known to have ended: a load commits before it lets go of its claim.
            loads = self._logged_loads(manifest.first_log) if any(name.endswith(LOADED) for name in names) else ()
            for name in names:
                if not name.endswith(LOADED):
                    self.folder.remove(name)
                elif token_of(name) not in loads:
                    unneeded.append(name)
        # The copy comes first, so that the files which it lists are always there to rebuild Table.meta from.
        try:
            self._copy_manifest(manifest)
        except StorageError as error:
            if not lacks_room(error) or not unneeded:
                raise
            # On a full disk, only the deleting can make room for it.
            for name in MANIFEST, *unneeded:
                self.folder.remove(name)
            self._copy_manifest(manifest)
        else:
            for name in unneeded:
                self.folder.remove(name)

    def _copy_manifest(self, manifest: Manifest) -> None:
        if manifest.generation and manifest.format > 1 and read_manifest_copy(self.folder) != manifest.sealed:
            write_manifest_copy(self.folder, manifest)

    def _take_claim(self, token: str, hold: Callable[..., object]) -> bool:
        try:
            return hold(exclusive(self.folder, token + CLAIM, os.O_RDONLY, wait=False)) is not None
        except StorageError:
            return not self.folder.has(token + CLAIM)
