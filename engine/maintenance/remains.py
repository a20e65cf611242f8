"""Finding out what can still be read of a store that may not open. Nothing here changes a file."""

from contextlib import suppress
from typing import NamedTuple

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.host.guards import Closing
from keyrange.keyfile import Extent
from keyrange.keyfile.file import Entry
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.catalog import Catalog
from keyrange.meta.names import CATALOG, KEYFILE, SEGMENT, describe, file_number
from keyrange.meta.rows import CatalogRow, Identity, Manifest
from keyrange.meta.storefile import StoreFile


class CatalogRemains(NamedTuple):
    """What can be read of Table.meta. `whole` says that no row is missing from `rows`."""

    manifest: Manifest | None
    rows: dict[bytes, CatalogRow]
    whole: bool


def read_catalog(folder: Folder) -> CatalogRemains:
    manifest, whole = None, False
    rows: dict[bytes, CatalogRow] = {}
    if folder.has(CATALOG):
        # A Folder of its own, since a Catalog ties its folder to this Table.meta, which a repair will replace.
        with Closing(Folder(".", inside=folder)) as own, suppress(CorruptionError):
            catalog = Catalog(own)
            with suppress(CorruptionError):
                manifest = catalog.manifest()
            rows, whole = catalog.sound_rows()
    return CatalogRemains(manifest, rows, whole)


class FileRemains:
    """What is left of the keyfiles and segments. `tables` has each table that a sound trailer or row lists."""

    def __init__(self, folder: Folder, losses: list[Problem], damaged: set[str]) -> None:
        self._folder, self._losses, self._damaged = folder, losses, damaged
        self._mappings: dict[str, Mapping] = {}
        numbers = {name: file_number(name, KEYFILE, SEGMENT) or 0 for name in folder.names()}
        self.last_number = max(numbers.values(), default=0)
        catalog = read_catalog(folder)
        self.files: dict[str, StoreFile] = {}
        entries: dict[str, list[Entry]] = {}
        for name in filter(numbers.get, numbers):
            try:
                file = StoreFile(folder, name)
                if catalog.manifest is None or file.manifest.store_id == catalog.manifest.store_id:
                    self.files[name] = file
                    entries[name] = list(file.entries())
            except (CorruptionError, NotFoundError):
                continue

        # Older trailers list files whose contents have since been deleted, so only the newest counts.
        manifests = [file.manifest for file in self.files.values()] + [catalog.manifest]
        self.manifest = max(filter(None, manifests), key=lambda each: each.generation, default=None)
        generation, live = (self.manifest.generation, self.manifest.files) if self.manifest else (0, ())
        for name in sorted(name for name, number in numbers.items() if number > generation):
            if catalog.manifest is None:
                self._lose(name, f"{name} and {CATALOG} are both unreadable, so all of {name} is lost")
        rows = catalog.rows if catalog.manifest == self.manifest else {}
        self.tables: dict[bytes, CatalogRow] = {}
        for name in live:
            if name in entries:
                self._apply_trailer(name, entries[name])
            else:
                self._apply_rows(name, rows, catalog.whole and catalog.manifest == self.manifest)
        if any(name not in entries for name in live) and catalog.manifest == self.manifest and catalog.whole:
            # An unreadable trailer may have dropped tables, and Table.meta has no rows for those.
            self.tables = {key: row for key, row in self.tables.items() if key in rows}

    def open_range(self, key: bytes, extent: Extent) -> Range:
        if extent.file not in self._mappings:
            if (file := self._folder.find(extent.file)) is None:
                raise CorruptionError(f"{extent.file}, {describe(key)}: the file is missing")
            self._mappings[extent.file] = map_whole(file)
        return Range(self._mappings[extent.file], extent.offset, extent.length, f"{extent.file}, {describe(key)}")

    def _add_extent(self, key: bytes, identity: Identity, extent: Extent) -> None:
        older = self.tables.get(key)
        kept = older.extents if older is not None and older.identity == identity else ()
        self.tables[key] = CatalogRow(identity, (extent, *kept))

    def _apply_trailer(self, name: str, entries: list[Entry]) -> None:
        for key, offset, length, detail in entries:
            if detail:
                self._add_extent(key, Identity.decode(detail), Extent(name, offset, length))
            else:
                self.tables.pop(key, None)

    def _apply_rows(self, name: str, rows: dict[bytes, CatalogRow], whole: bool) -> None:
        # This file's trailer is unreadable, so its ranges are taken from the rows of Table.meta.
        self._damaged.add(name)
        if not whole:
            self._lose(name, f"the trailer of {name} and {CATALOG} are both damaged, so tables in it may be lost")
        for key, row in rows.items():
            for extent in row.extents:
                if extent.file == name:
                    self._add_extent(key, row.identity, extent)

    def _lose(self, name: str, message: str) -> None:
        self._damaged.add(name)
        self._losses.append(problem(f"{message}; what it overwrote or deleted may be back", name))
