"""Table.meta: the manifest, and one row for each table.

LMDB has no checksums and cannot tell a missing or outdated row from a sound one. So every value is sealed
with its key, and what a row claims is checked against the files' trailers.
"""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.host.patience import Retries
from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import FORMAT_VERSION, damage, require_known_format, seal, unseal
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.reader import Range
from keyrange.meta import environment
from keyrange.meta.names import CATALOG, KEYFILE, SEGMENT, describe, file_number
from keyrange.meta.pages import Pages
from keyrange.meta.rows import CatalogRow, Manifest
from keyrange.meta.storefile import StoreFile, listed_keys, listed_row

# No table has this key: a table key has a name after its tenant's prefix.
MANIFEST_KEY = b"\0"
# The format version and flags, which come before the manifest.
FORMAT = struct.Struct("<II")
NEW_CATALOG = CATALOG + ".new"


def _seal_manifest(manifest: Manifest) -> bytes:
    return seal(FORMAT.pack(FORMAT_VERSION, 0) + manifest.encode(), MANIFEST_KEY)


def _unseal_manifest(sealed: bytes | None) -> Manifest:
    if sealed is None:
        raise damage(f"{CATALOG} has lost its list of files")
    data = unseal(sealed, f"{CATALOG}: the list of files", MANIFEST_KEY)
    version, flags = FORMAT.unpack_from(data)
    require_known_format(version, flags, CATALOG)
    return Manifest.decode(data[FORMAT.size :])


def _sealed_rows(files: Sequence[StoreFile], keys: Iterable[bytes]) -> list[tuple[bytes, bytes | None]]:
    """(key, its value for Table.meta) as the trailers of `files` give it; None for a table that is not in them."""
    return [(key, None if (row := listed_row(files, key)) is None else seal(row.encode(), key)) for key in keys]


def _all_values(manifest: Manifest, files: Sequence[StoreFile]) -> list[tuple[bytes, bytes]]:
    rows = [(key, value) for key, value in _sealed_rows(files, listed_keys(files)) if value is not None]
    return [(MANIFEST_KEY, _seal_manifest(manifest)), *rows]


def write_catalog(folder: Folder, manifest: Manifest, files: Sequence[StoreFile]) -> None:
    """Builds Table.meta afresh from the trailers of `files`. Nobody may have the store open."""
    folder.remove(NEW_CATALOG)
    folder.create(NEW_CATALOG).close()
    environment.commit(folder, NEW_CATALOG, _all_values(manifest, files))
    folder.sync()
    folder.rename(NEW_CATALOG, CATALOG)
    folder.sync()


class Generation:
    """A manifest with its files mapped. It stays readable after they have been replaced and deleted."""

    def __init__(self, manifest: Manifest, files: Sequence[StoreFile]) -> None:
        self.manifest = manifest
        self.files = tuple(files)
        self.by_name = {file.name: file for file in files}
        self.sealed_manifest = _seal_manifest(manifest)

    def range(self, key: bytes, extent: Extent) -> Range:
        return self.by_name[extent.file].range(key, extent)

    def listed_row(self, key: bytes) -> CatalogRow | None:
        return listed_row(self.files, key)

    def table_keys(self, prefix: bytes = b"") -> set[bytes]:
        """The keys that start with `prefix` of the tables that exist in these files."""
        live: set[bytes] = set()
        for file in self.files:
            for entry in file.entries(prefix):
                (live.add if entry.detail else live.discard)(entry.name)
        return live

    def is_current(self, key: bytes, row: CatalogRow) -> bool:
        """Whether a row of Table.meta fits these files: it names none that has gone, and no newer one has its table."""
        if not row.extents or any(extent.file not in self.by_name for extent in row.extents):
            return False
        newest = self.manifest.files.index(row.extents[0].file)
        return not any(file.entry(key) for file in self.files[newest + 1 :])


class Catalog:
    """Reads and commits Table.meta.

    It anchors `folder` to the file that is there now, and is closed with the folder.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        file = folder.anchor(CATALOG)
        self._pages, folder.model = Pages(file, folder.patience), file.status()
        self._latest: Generation | None = None
        self._structure_checked = False

    def forget(self) -> None:
        """Lets go of the files that it has mapped."""
        self._latest = None

    def manifest(self) -> Manifest:
        return _unseal_manifest(self._pages.read(lambda tree: tree.get_often(MANIFEST_KEY)))

    def load(self) -> Generation:
        """The current generation. Files that the last one had mapped are reused."""
        manifest, retries = self.manifest(), Retries(self.folder.patience, "mapping the store's files")
        while True:
            latest = self._latest
            if latest is not None and latest.manifest == manifest:
                return latest
            known = latest.by_name if latest else {}
            try:
                files = [known.get(name) or self.open_file(name, manifest) for name in manifest.files]
            except NotFoundError as missing:
                tried, manifest = manifest, self.manifest()
                if manifest == tried:
                    raise damage(f"{missing}, though {CATALOG} lists it") from None
                retries.count()
            else:
                self._latest = loaded = Generation(manifest, files)
                return loaded

    def open_file(self, name: str, manifest: Manifest) -> StoreFile:
        file = StoreFile(self.folder, name)
        if file.manifest.store_id != manifest.store_id:
            raise damage(f"{name} belongs to another store")
        if file.manifest.generation != file_number(name, KEYFILE, SEGMENT):
            raise damage(f"{name} was written under another name")
        return file

    def row(self, generation: Generation, key: bytes) -> CatalogRow | None:
        """A table's row in `generation`: from Table.meta, or from the trailers if that is at another generation."""
        manifest, sealed = self._pages.read(lambda tree: (tree.get_often(MANIFEST_KEY), tree.get(key)))
        if manifest != generation.sealed_manifest:
            return generation.listed_row(key)
        if sealed is None:
            if generation.listed_row(key) is not None:
                raise damage(f"{CATALOG} has lost the row of {describe(key)}")
            return None
        row = CatalogRow.decode(unseal(sealed, f"{CATALOG}: the row of {describe(key)}", key))
        if not generation.is_current(key, row):
            raise damage(f"{CATALOG} has an outdated row for {describe(key)}")
        return row

    def commit(self, generation: Generation, keys: Iterable[bytes]) -> None:
        """Makes `generation` the current one, given the tables whose rows it changes. Needs the publish lock."""
        if not self._structure_checked:
            self.check_structure()
        rows = _sealed_rows(generation.files, keys)
        environment.commit(self.folder, CATALOG, [(MANIFEST_KEY, generation.sealed_manifest), *rows])
        self._latest = generation

    def sound_rows(self) -> tuple[dict[bytes, CatalogRow], bool]:
        """The rows that pass their checksums, and whether those are all that LMDB has counted."""
        rows = {}
        stored, count = self._pages.read(lambda tree: (tree.everything(), tree.entries))
        for key, sealed in stored.items():
            if key != MANIFEST_KEY:
                with suppress(CorruptionError):
                    rows[key] = CatalogRow.decode(unseal(sealed, "a row", key))
        return rows, len(rows) + 1 == count

    def check_structure(self) -> None:
        """Checks Table.meta's pages, which LMDB would trust blindly in a commit. The caller holds the publish lock."""
        environment.check_structure(self.folder)
        self._structure_checked = True

    def stored(self) -> tuple[Generation, dict[bytes, bytes]]:
        """The current generation and every value. The caller holds the publish lock."""
        return self.load(), self._pages.read(lambda tree: tree.everything())


def mismatches(generation: Generation, stored: dict[bytes, bytes]) -> list[bytes]:
    """The keys whose stored values differ from what the trailers give."""
    expected = dict(_all_values(generation.manifest, generation.files))
    return sorted(key for key in stored | expected if stored.get(key) != expected.get(key))
