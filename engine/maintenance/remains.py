"""Finding out what can still be read of a store that may not open. Nothing here changes a file."""

from contextlib import suppress
from typing import NamedTuple

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.host.guards import Closing
from keyrange.keyfile import Extent
from keyrange.keyfile.file import HEADER, HEADER_SIZE, Entry
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping
from keyrange.maintenance.losses import Losses
from keyrange.meta.catalog import Catalog, read_manifest_copy
from keyrange.meta.manifest import START, FileFacts, Manifest, Position, Region
from keyrange.meta.names import CATALOG, KEYFILE, MANIFEST, SEGMENT, file_number, id_of, name_of, subject_of
from keyrange.meta.rows import CatalogRow, Identity
from keyrange.meta.storefile import StoreFile, key_bounds


class Portion(NamedTuple):
    """The extents of a table, newest first, that count for its keys from `start` up to `stop`."""

    start: bytes
    stop: bytes | None
    extents: tuple[Extent, ...]


class TableRemains(NamedTuple):
    identity: Identity
    portions: list[Portion]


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


def read_copy(folder: Folder) -> Manifest | None:
    with suppress(CorruptionError):
        if (sealed := read_manifest_copy(folder)) is not None:
            return Manifest(sealed, MANIFEST)
    return None


class FileRemains:
    """What is left of the keyfiles and segments. `tables` has each table that a sound trailer or row lists.

    `is_certain` says that the manifest is known to be the last one, or to lead to the same rows with its logs.
    """

    def __init__(self, folder: Folder, losses: Losses) -> None:
        self._folder, self._losses = folder, losses
        self._mappings: dict[str, Mapping] = {}
        numbers = {name: file_number(name, KEYFILE, SEGMENT) or 0 for name in folder.names()}
        self.last_number = max(numbers.values(), default=0)
        catalog, copy = read_catalog(folder), read_copy(folder)
        owner = catalog.manifest or copy
        self._files: dict[str, StoreFile] = {}
        for name in filter(numbers.get, numbers):
            with suppress(CorruptionError, NotFoundError):
                file = StoreFile(folder, name)
                if owner is None or file.store_id == owner.store_id:
                    file.verify_trailer()
                    self._files[name] = file

        self.manifest = manifest = self._newest([catalog.manifest, copy], owner)
        self.is_certain = manifest is not None and manifest.format > 1 and manifest in (catalog.manifest, copy)
        generation = manifest.generation if manifest else 0
        for name in sorted(name for name in filter(numbers.get, numbers) if owner is None and name not in self._files):
            if manifest is None or manifest.format > 1 or numbers[name] > generation:
                self._losses.lose_listing(f"{name} and {CATALOG} are both unreadable, so all of {name} is lost", name)
        same = manifest and catalog.manifest and catalog.manifest.generation == generation
        self._rows, self._has_all_rows = (catalog.rows, catalog.whole) if same else ({}, False)
        self.tables: dict[bytes, TableRemains] = {}
        for index in range(len(manifest.regions)) if manifest else ():
            assert manifest is not None
            self._read_region(manifest, index)

    def _newest(self, manifests: list[Manifest | None], owner: Manifest | None) -> Manifest | None:
        # In format 1 each trailer has one. Older ones list files whose contents have since been deleted.
        old = [file for file in self._files.values() if HEADER.unpack_from(file.mapping)[1] == 1]
        found = [each for each in manifests if each and owner and each.store_id == owner.store_id]
        if not any(each.format > 1 for each in found):
            if owner is None and len(old) < len(self._files):
                return self._guessed()
            found += [Manifest.from_format_1_note(file.note) for file in old]
        return max(found, key=lambda each: each.generation, default=None)

    def _guessed(self) -> Manifest:
        """With no list of the files left, every one of them counts, in the order of their ages."""
        self._losses.lose_listing(
            f"{CATALOG} and {MANIFEST} are both unreadable, so the files are taken in order of age", MANIFEST
        )
        files = sorted(self._files.values(), key=lambda file: (file.age, file.name))
        facts: dict[int, FileFacts] = {id_of(file.name): file.facts for file in files}
        region = Region(START, tuple(facts), (1,) * len(facts))
        return Manifest.of(files[-1].store_id, files[-1].age, 1, self.last_number + 1, [region], facts)

    def _read_region(self, manifest: Manifest, index: int) -> None:
        start, stop = manifest.start(index), manifest.start(index + 1)
        listed: dict[bytes, tuple[bytes, tuple[Extent, ...]]] = {}
        has_lost_trailer = False
        for file_id in manifest.files_in(index):
            name = name_of(file_id)
            file = self._files.get(name)
            if file is not None and (manifest.format == 1 or file.facts.stamp == manifest.stamp(file_id)):
                entries = list(file.entries_between(start, stop))
            else:
                entries, has_lost_trailer = self._entries_from_rows(manifest, file_id, start, stop), True
            for key, offset, length, detail in entries:
                identity, older = listed.pop(key, (b"", ()))
                if detail:
                    listed[key] = detail, (Extent(name, offset, length), *(older if identity == detail else ()))
        for key, (detail, extents) in listed.items():
            # An unreadable trailer may have dropped tables, and Table.meta has no rows for those.
            if has_lost_trailer and self._has_all_rows and key not in self._rows:
                continue
            table = self.tables.setdefault(key, TableRemains(Identity.decode(detail), []))
            if table.identity.encode() == detail:
                table.portions.append(Portion(*key_bounds(key, start, stop), extents))

    def _entries_from_rows(self, manifest: Manifest, file_id: int, start: Position, stop: Position) -> list[Entry]:
        """For a file whose trailer is unreadable: its ranges as Table.meta has them."""
        name = name_of(file_id)
        self._losses.damaged.add(name)
        if not self._has_all_rows:
            self._losses.lose_listing(
                f"the trailer of {name} and {CATALOG} are both damaged, so tables in it may be lost", name
            )
        if len(manifest.span(start[0])) > 1 and (row := self._rows.get(start[0])) is not None:
            # A large table's row has no extents, but its files nearly always hold one range and nothing else.
            return [Entry(start[0], HEADER_SIZE, manifest.facts[file_id].body, row.identity.encode())]
        return [
            Entry(key, extent.offset, extent.length, row.identity.encode())
            for key, row in self._rows.items()
            for extent in row.extents
            if extent.file == name and start <= (key, b"") < stop
        ]

    def open_range(self, key: bytes, extent: Extent) -> Range:
        if extent.file not in self._mappings:
            if (file := self._folder.find(extent.file)) is None:
                raise CorruptionError(f"{extent.file}, {subject_of(key)}: the file is missing")
            self._mappings[extent.file] = map_whole(file)
        return Range(self._mappings[extent.file], extent.offset, extent.length, f"{extent.file}, {subject_of(key)}")
