"""Table.meta: the manifest, and one row for each table.

LMDB has no checksums and cannot tell a missing or outdated row from a sound one. So every value is sealed
with its key, and what a row claims is checked against the files' trailers.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from keyrange.errors import CorruptionError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries
from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import damage, seal, unseal
from keyrange.keyfile.fs import Folder
from keyrange.meta import environment
from keyrange.meta.generation import Generation, Pin, ReplacedError
from keyrange.meta.listedrows import encoded_row
from keyrange.meta.manifest import MANIFEST_KEY, Manifest
from keyrange.meta.names import CATALOG, MANIFEST, describe, name_of
from keyrange.meta.pages import Pages
from keyrange.meta.rows import CatalogRow, Identity, identity_size
from keyrange.meta.storefile import table_damage

NEW_CATALOG, NEW_MANIFEST = CATALOG + ".new", MANIFEST + ".new"
# A store with at most this many files has them mapped at once, so that opening it notices one that is missing.
FEW_FILES = 8


def _all_values(generation: Generation) -> list[tuple[bytes, bytes]]:
    rows = ((key, encoded_row(generation, key)) for key in sorted(generation.table_keys()))
    return [(MANIFEST_KEY, generation.manifest.sealed), *((key, seal(row, key)) for key, row in rows if row)]


def read_manifest_copy(folder: Folder) -> bytes | None:
    if (file := folder.find(MANIFEST)) is None:
        return None
    with Closing(file):
        return file.read(file.status().st_size, 0)


def write_manifest_copy(folder: Folder, manifest: Manifest) -> None:
    folder.remove(NEW_MANIFEST)
    with folder.removing(NEW_MANIFEST):
        folder.write_file(NEW_MANIFEST, manifest.sealed)
        folder.rename(NEW_MANIFEST, MANIFEST)
    folder.sync()


def write_catalog(folder: Folder, generation: Generation) -> None:
    """Builds Table.meta afresh from the generation's trailers. Nobody may have the store open."""
    folder.remove(NEW_CATALOG)
    folder.create(NEW_CATALOG).close()
    environment.commit(folder, NEW_CATALOG, _all_values(generation))
    if generation.manifest.generation and generation.manifest.format > 1:
        write_manifest_copy(folder, generation.manifest)
    folder.sync()
    folder.rename(NEW_CATALOG, CATALOG)
    folder.sync()


def standing(folder: Folder, manifest: Manifest) -> Generation:
    """A generation of a store that nobody is changing."""
    return Generation(folder, manifest, lambda: manifest, {})


class _Manifests:
    """Reads the manifest, and decodes it only when it has changed. Generations keep this, and not their Catalog."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.last: Manifest | None = None

    def newest(self) -> Manifest:
        sealed, last = self._pages.read(lambda tree: tree.get_often(MANIFEST_KEY)), self.last
        if sealed is None:
            raise damage(f"{CATALOG} has lost its list of files")
        if last is None or last.sealed != sealed:
            self.last = last = Manifest(sealed, f"{CATALOG}: the list of files")
        return last


class Catalog:
    """Reads and commits Table.meta.

    It anchors `folder` to the file that is there now, and is closed with the folder.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        file = folder.anchor(CATALOG)
        self._pages, folder.model = Pages(file, folder.patience), file.status()
        self._manifests = _Manifests(self._pages)
        self.manifest = self._manifests.newest
        self._latest: Generation | None = None
        self._structure_checked = False

    def forget(self) -> None:
        """Lets go of the files that it has mapped."""
        self._latest = None

    def standby_position(self) -> int | None:
        """Where the log ends, if the store is a standby. That of any other ends where its frames do."""
        return None

    def load(self) -> Generation:
        """The current generation. Files that the last one had mapped are reused."""
        retries = None
        while True:
            manifest, latest = self.manifest(), self._latest
            if latest is not None and latest.manifest.sealed == manifest.sealed:
                return latest
            loaded = Generation(self.folder, manifest, self.manifest, dict(latest.mapped.copy()) if latest else {})
            with suppress(ReplacedError):
                if latest is None and len(manifest.file_ids) <= FEW_FILES:
                    self._require_files(loaded)
                self._latest = loaded
                return loaded
            retries = retries or Retries(self.folder.patience, "mapping the store's files")
            retries.count()

    def _require_files(self, generation: Generation) -> None:
        for file_id in generation.manifest.file_ids:
            try:
                generation.file(file_id)
            except CorruptionError:
                # A damaged file fails only the tenants that are in it.
                if not self.folder.has(name_of(file_id)):
                    raise

    def row(self, generation: Generation, key: bytes) -> CatalogRow | None:
        """A table's row in `generation`: from Table.meta, or from the trailers if that is at another generation."""
        manifest, sealed = self._pages.read(lambda tree: (tree.get_often(MANIFEST_KEY), tree.get(key)))
        if manifest != generation.manifest.sealed:
            return generation.listed_row(key)
        if sealed is None:
            if generation.listed_row(key) is not None:
                raise table_damage(f"{CATALOG} has lost the row of {describe(key)}")
            return None
        row = _unseal_row(key, sealed)
        if not generation.is_current(key, row):
            raise table_damage(f"{CATALOG} has an outdated row for {describe(key)}")
        return row

    def table_keys(self, generation: Generation, prefix: bytes) -> set[bytes]:
        """From the trailers; and where one is unreadable from Table.meta, so that its tables can still be dropped."""
        with suppress(CorruptionError):
            return generation.table_keys(prefix)
        rows, whole = self.sound_rows()
        if not whole:
            return generation.table_keys(prefix)
        return {key for key in rows if key.startswith(prefix)}

    def identity_despite_damage(self, generation: Generation, key: bytes) -> Identity | None:
        row = self._row_despite_damage(generation, key)
        return None if row is None else Identity.decode(row[: identity_size(row)])

    def _row_despite_damage(self, generation: Generation, key: bytes) -> bytes | None:
        """As `encoded_row`, with Table.meta's word taken for a file whose trailer cannot be read.

        That lets the logs be flushed, which all tenants depend on, and keeps what a repair will need.
        """
        try:
            return encoded_row(generation, key)
        except CorruptionError:
            stored, span = None, generation.manifest.span(key)
        with suppress(CorruptionError):
            sealed = self._pages.read(lambda tree: tree.get(key))
            stored = None if sealed is None else _unseal_row(key, sealed)
        identity, extents = None, []
        for file_id in reversed(generation.manifest.files_in(span.start)):
            name = name_of(file_id)
            try:
                if (entry := generation.file(file_id).entry(key)) is None:
                    continue
                found = Identity.decode(entry.detail) if entry.detail else None
                more = [Extent(name, entry.offset, entry.length)]
            except CorruptionError:
                if stored is None:
                    break
                found, more = stored.identity, [each for each in stored.extents if each.file == name]
            if found is None or found != (identity := identity or found):
                break
            extents += more
        return None if identity is None else CatalogRow(identity, tuple(extents) if len(span) == 1 else ()).encode()

    def commit(self, generation: Generation, keys: Iterable[bytes]) -> None:
        """Makes `generation` the current one, given the tables whose rows it changes. Needs the publish lock."""
        if not self._structure_checked:
            self.check_structure()
        rows = ((key, self._row_despite_damage(generation, key)) for key in sorted(keys))
        values = [(key, None if row is None else seal(row, key)) for key, row in rows]
        environment.commit(self.folder, CATALOG, [(MANIFEST_KEY, generation.manifest.sealed), *values])
        self._latest, self._manifests.last = generation, generation.manifest

    def refill(self, generation: Generation, rows: Mapping[bytes, bytes] | None) -> None:
        """Commits `generation` in the place of all that is there, with these encoded `rows` or else the trailers'.

        Unlike `write_catalog`, it leaves the file in place for its readers. What damage hides is left for `repair`.
        """
        values = [
            (MANIFEST_KEY, generation.manifest.sealed),
            *((key, seal(row, key)) for key, row in (rows or {}).items()),
        ]
        if rows is None:
            with suppress(CorruptionError):
                values = _all_values(generation)
        outdated = dict.fromkeys(self._pages.read(lambda tree: tree.everything()))
        environment.commit(self.folder, CATALOG, sorted((outdated | dict(values)).items()))
        if generation.manifest.generation:
            write_manifest_copy(self.folder, generation.manifest)

    def sound_rows(self) -> tuple[dict[bytes, CatalogRow], bool]:
        """The rows that pass their checksums, and whether those are all that LMDB has counted."""
        rows = {}
        stored, count = self._pages.read(lambda tree: (tree.everything(), tree.entries))
        for key, sealed in stored.items():
            if key != MANIFEST_KEY:
                with suppress(CorruptionError):
                    rows[key] = _unseal_row(key, sealed)
        return rows, len(rows) + 1 == count

    def check_structure(self) -> None:
        """Checks Table.meta's pages, which LMDB would trust blindly in a commit. The caller holds the publish lock."""
        environment.check_structure(self.folder)
        self._structure_checked = True

    def stored(self) -> tuple[Generation, Pin, dict[bytes, bytes]]:
        """The current generation with all its files mapped, and every value. The caller holds the publish lock."""
        generation = self.load()
        return generation, generation.pin(b""), self._pages.read(lambda tree: tree.everything())

    def wipe_unused(self) -> None:
        """Zeroes what earlier commits have left in Table.meta, such as keys that were regions' bounds.

        The caller holds the publish lock.
        """
        self.check_structure()
        environment.zero(self.folder, self._pages.read(lambda tree: tree.unused_bytes()))


def _unseal_row(key: bytes, sealed: bytes) -> CatalogRow:
    try:
        return CatalogRow.decode(unseal(sealed, "a row", key))
    except CorruptionError:
        raise table_damage(f"{CATALOG}: the row of {describe(key)} fails its checksum") from None


def mismatches(generation: Generation, stored: dict[bytes, bytes]) -> list[bytes]:
    """The keys whose stored values differ from what the trailers give."""
    expected = dict(_all_values(generation))
    return sorted(key for key in stored | expected if stored.get(key) != expected.get(key))
