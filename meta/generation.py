"""A manifest with its files, which are mapped when they are first needed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from weakref import WeakValueDictionary, ref

from keyrange.caches import remember
from keyrange.errors import CorruptionError, NotFoundError
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.file import Entry
from keyrange.keyfile.fs import Folder
from keyrange.meta.listedrows import encoded_row
from keyrange.meta.manifest import FileFacts, Manifest, Region
from keyrange.meta.names import CATALOG, name_of
from keyrange.meta.rows import CatalogRow, Identity
from keyrange.meta.storefile import StoreFile, current_entries

# For how many tenants a generation remembers that their files are mapped.
PINNED_TENANTS = 4096

Pin = list[StoreFile]


class ReplacedError(Exception):
    """A file was deleted before this process had mapped it. Whoever meets this starts again at a later generation."""


def open_file(folder: Folder, manifest: Manifest, file_id: int) -> StoreFile:
    """Maps a file, and checks that it is the one that the manifest means."""
    file = StoreFile(folder, name_of(file_id))
    if file.store_id != manifest.store_id:
        raise damage(f"{file.name} belongs to another store")
    if not (file.age == file_id >> 1 if manifest.format == 1 else file.facts.stamp == manifest.stamp(file_id)):
        raise damage(f"{file.name} was written under another name")
    return file


class Generation:
    """A file that it has mapped stays readable once deleted, until `retire`. `newest` gives the current manifest."""

    def __init__(
        self, folder: Folder, manifest: Manifest, newest: Callable[[], Manifest], known: Mapping[int, StoreFile]
    ) -> None:
        self.folder, self.manifest, self._newest = folder, manifest, newest
        self.mapped: dict[int, StoreFile] | WeakValueDictionary[int, StoreFile]
        self.mapped = {each: known[each] for each in known.keys() & set(manifest.file_ids)} if known else {}
        # Every mapping that was made here. One that `retire` or another thread has overtaken is missing from `mapped`,
        # though a pin holds it.
        self._opened: dict[int, list[ref[StoreFile]]] = {}
        self._pins: dict[bytes, Pin] = {}
        self._retired = False

    def file(self, file_id: int) -> StoreFile:
        file = self.mapped.get(file_id)
        return self.mapped.setdefault(file_id, self._map(file_id)) if file is None else file

    def _map(self, file_id: int) -> StoreFile:
        for opened in self._opened.get(file_id, ()):
            if (file := opened()) is not None:
                return file
        try:
            file = open_file(self.folder, self.manifest, file_id)
        except NotFoundError as missing:
            newest = self._newest()
            if newest.generation != self.manifest.generation and newest.stamp(file_id) is None:
                raise ReplacedError from None
            raise damage(f"{missing}, though {CATALOG} lists it") from None
        self._opened.setdefault(file_id, []).append(ref(file))
        return file

    def pin(self, prefix: bytes) -> Pin:
        """Maps every file that the tenant can reach, or all for an empty prefix. Damage is left for reads to meet.

        They stay mapped for as long as the result is held.
        """
        if (pin := self._pins.get(prefix)) is None:
            pin = []
            for file_id in self.files_in(self.manifest.under(prefix)):
                with suppress(CorruptionError):
                    pin.append(self.file(file_id))
            if not self._retired:
                remember(self._pins, prefix, pin, PINNED_TENANTS)
        return pin

    def retire(self) -> None:
        """Lets go of the files that no pin holds, so that one tenant's snapshot keeps no other's on the disk."""
        self._retired = True
        self.mapped = WeakValueDictionary(self.mapped.copy())
        self._pins = {}

    def facts(self) -> dict[int, FileFacts]:
        """By id. A manifest of format 1 has none, so they are taken from the files."""
        if self.manifest.format == 1:
            return {each: self.file(each).facts for each in self.manifest.file_ids}
        return self.manifest.facts

    def regions(self) -> Sequence[Region]:
        """With sizes, even in format 1."""
        if self.manifest.format == 1:
            (region,) = self.manifest.regions
            return [region._replace(sizes=tuple(max(1, self.file(each).facts.body) for each in region.files))]
        return self.manifest.regions

    def files_in(self, regions: Iterable[int]) -> set[int]:
        return {file for region in regions for file in self.manifest.files_in(region)}

    def entries(self, key: bytes, files: Iterable[int]) -> list[tuple[StoreFile, Entry]]:
        """The entries of a table in one region's `files`, newest first."""
        return current_entries((file, file.entry(key)) for file in map(self.file, reversed(list(files))))

    def listed_row(self, key: bytes) -> CatalogRow | None:
        """A table's row as the trailers give it. Table.meta is built from this."""
        row = encoded_row(self, key)
        return None if row is None else CatalogRow.decode(row)

    def all_entries(self, key: bytes, identity: Identity) -> list[tuple[StoreFile, Entry]]:
        """Every range of the table, once each; for a table in one region, newest first."""
        span, detail = self.manifest.span(key), identity.encode()
        files = self.manifest.files_in(span.start) if len(span) == 1 else sorted(self.files_in(span))
        listings = ((file, file.entry(key)) for file in map(self.file, reversed(files)))
        found = current_entries(listings) if len(span) == 1 else listings
        return [(file, entry) for file, entry in found if entry is not None and entry.detail == detail]

    def table_keys(self, prefix: bytes = b"") -> set[bytes]:
        """The keys that start with `prefix` of the tables that exist in these files."""
        manifest, live = self.manifest, set[bytes]()
        for region in manifest.under(prefix):
            bounds = manifest.tenant_bounds(region, prefix)
            for file_id in () if manifest.start(region)[1] else manifest.files_in(region):
                for entry in self.file(file_id).entries_between(*bounds):
                    (live.add if entry.detail else live.discard)(entry.name)
        return live

    def is_current(self, key: bytes, row: CatalogRow) -> bool:
        """Whether a row of Table.meta fits these files: it names none that has gone, and no newer one has its table."""
        span = self.manifest.span(key)
        if len(span) > 1 or not row.extents:
            return len(span) > 1 and not row.extents
        files = list(self.manifest.files_in(span.start))
        names = list(map(name_of, files))
        if any(extent.file not in names for extent in row.extents):
            return False
        return not any(self.file(each).entry(key) for each in files[names.index(row.extents[0].file) + 1 :])
