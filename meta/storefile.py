"""Keyfiles as a store uses them: ranges are named by table, and the note is the manifest."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keyrange.caches import remember
from keyrange.errors import NotFoundError
from keyrange.host.guards import Closing, holding
from keyrange.host.patience import Retries
from keyrange.keyfile import Extent
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.file import Entry, MappedKeyfile
from keyrange.keyfile.fs import Folder, map_whole, temporary_name
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping
from keyrange.keyfile.writing.building import KeyfileBuilder
from keyrange.keyfile.writing.rewrite import Rewrite, write_ranges
from keyrange.meta.names import describe
from keyrange.meta.rows import CatalogRow, Identity, Manifest

# How many opened ranges one file remembers.
OPEN_RANGES = 2048
# How many ranges are written for each release of the GIL.
RANGES_AT_ONCE = 2048
BACKGROUND_SORT_MEMORY = 32 << 20


class StoreFile(MappedKeyfile):
    """A keyfile or segment of a store. In its trailer, an entry without detail says that the table was dropped."""

    def __init__(self, folder: Folder, name: str) -> None:
        if (file := folder.find(name)) is None:
            raise NotFoundError(f"{folder.path_of(name)} does not exist")
        super().__init__(name, map_whole(file))
        self.manifest = Manifest.decode(self.note)
        # By offset. A Range remembers which blocks have passed their checksums, so it is kept across generations.
        self._open_ranges: dict[int, Range] = {}

    @property
    def data(self) -> memoryview:
        return memoryview(self.mapping)

    def fresh_range(self, key: bytes, extent: Extent) -> Range:
        """A Range that is not shared with readers, and so checks every block anew."""
        return Range(self.mapping, extent.offset, extent.length, f"{self.name}, {describe(key)}")

    def range(self, key: bytes, extent: Extent) -> Range:
        found = self._open_ranges.get(extent.offset)
        if found is None:
            found = remember(self._open_ranges, extent.offset, self.fresh_range(key, extent), OPEN_RANGES)
        return found


def listed_row(files: Sequence[StoreFile], key: bytes) -> CatalogRow | None:
    """A table's row as the trailers of `files` (oldest first) give it. Table.meta is built from this."""
    identity = b""
    extents = []
    for file in reversed(files):
        entry = file.entry(key)
        if entry is not None:
            if not entry.detail or (identity and entry.detail != identity):
                break
            identity = entry.detail
            extents.append(Extent(file.name, entry.offset, entry.length))
    return CatalogRow(Identity.decode(identity), tuple(extents)) if identity else None


def listed_keys(files: Iterable[StoreFile]) -> list[bytes]:
    """Every table that `files` mention, dropped ones included, in order."""
    return sorted({entry.name for file in files for entry in file.entries()})


class StoreFileWriter(KeyfileBuilder):
    """Builds a file under a temporary name. It comes from `new_store_file`."""

    def __init__(self, folder: Folder, name: str, file: Descriptor, block_size: int, sort_memory: int) -> None:
        super().__init__(folder, file, block_size, sort_memory)
        self._folder, self._name = folder, name
        self._written: Mapping | None = None

    def write_tables(self, rewrites: Iterable[tuple[bytes, Identity, Rewrite]]) -> None:
        """Writes and lists a range for each (table key, identity, Rewrite)."""
        remaining = iter(rewrites)
        while batch := list(islice(remaining, RANGES_AT_ONCE)):
            write_ranges(self.ranges, [rewrite for _, _, rewrite in batch])
            for key, identity, rewrite in batch:
                self.list_table(key, identity, rewrite.offset, rewrite.length)

    def list_table(self, key: bytes, identity: Identity, offset: int, length: int) -> None:
        self.list(Entry(key, offset, length, identity.encode()))

    def written_range(self, offset: int, length: int) -> Range:
        """Opens a range that has been written to this unfinished file."""
        if self._written is None or self._written.size < offset + length:
            self.output.flush()
            self._written = self.file.map(self.output.size)
        return Range(self._written, offset, length, "a temporary file")

    def list_dropped(self, key: bytes) -> None:
        self.list(Entry(key, 0, 0, b""))

    def finish_as(self, name: str, manifest: Manifest) -> None:
        self.finish(manifest.encode())
        self._folder.rename(self._name, name)
        self._folder.sync()


@holding
def new_store_file(folder: Folder, block_size: int, sort_memory: int | None = None) -> Iterator[StoreFileWriter]:
    """A writer of a temporary file, which is removed at the end of the block unless it has been published.

    The file is locked, which tells a sweep that it is not abandoned.
    """
    retries = Retries(folder.patience, "making a temporary file")
    while True:
        name = temporary_name()
        with folder.draft(name) as file:
            # A sweep may take it in the moment before it is locked.
            if file.try_lock() and file.status().st_nlink:
                with Closing(
                    StoreFileWriter(folder, name, file, block_size, sort_memory or BACKGROUND_SORT_MEMORY)
                ) as writer:
                    yield writer
                return
        retries.count()
