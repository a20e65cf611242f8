"""Keyfiles as a store uses them: ranges are named by table, and the note is the manifest."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keyrange.keyfile import Extent, Keyfile, KeyfileWriter, fs
from keyrange.keyfile.file import Entry
from keyrange.keyfile.locks import LockFile
from keyrange.keyfile.output import Output
from keyrange.keyfile.reader import Range
from keyrange.keyfile.rewrite import Job, run_jobs
from keyrange.keyfile.sorter import Sorter
from keyrange.keyfile.syscalls import Mapping
from keyrange.meta.names import TEMPORARY, describe
from keyrange.meta.rows import Identity, Manifest, Row

OPEN_RANGES = 2048
JOBS_AT_ONCE = 2048


class StoreFile(Keyfile):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.manifest = Manifest.decode(self._note)
        # A range remembers which blocks have passed their checksums, so it outlives generations.
        self._open_ranges: dict[int, Range] = {}

    @property
    def data(self) -> memoryview:
        return memoryview(self._mapping)

    @property
    def trailer_offset(self) -> int:
        return self._trailer_offset

    def mention(self, key: bytes) -> Entry | None:
        """What the trailer says of a table. An entry without detail says that it was dropped."""
        return self._entry(key)

    def entries(self, prefix: bytes = b"") -> Iterator[Entry]:
        return self._entries(prefix)

    def fresh_range(self, key: bytes, extent: Extent) -> Range:
        return Range(self._mapping, extent.offset, extent.length, f"{self.name}, {describe(key)}")

    def range(self, key: bytes, extent: Extent) -> Range:
        found = self._open_ranges.get(extent.offset)
        if found is None:
            if len(self._open_ranges) >= OPEN_RANGES:
                self._open_ranges.clear()
            found = self._open_ranges[extent.offset] = self.fresh_range(key, extent)
        return found

    def verify_trailer(self) -> None:
        self._directory.verify()


def listed_row(files: Sequence[StoreFile], key: bytes) -> Row | None:
    """A table's row as the trailers of `files` (oldest first) give it. Table.meta is built from this."""
    identity = b""
    extents = []
    for file in reversed(files):
        entry = file.mention(key)
        if entry is not None:
            if not entry.detail or (identity and entry.detail != identity):
                break
            identity = entry.detail
            extents.append(Extent(file.name, entry.offset, entry.length))
    return Row(Identity.decode(identity), tuple(extents)) if identity else None


def listed_keys(files: Iterable[StoreFile]) -> list[bytes]:
    """Every table that `files` mention, dropped ones included, in order."""
    return sorted({entry.name for file in files for entry in file.entries()})


class StoreFileWriter(KeyfileWriter):
    """Builds a file under a temporary name. Its lock tells a sweep that the file is not abandoned."""

    def __init__(self, folder: str, block_size: int, sort_memory: int = 32 << 20) -> None:
        self._written: Mapping | None = None
        while True:
            path = os.path.join(folder, os.urandom(8).hex() + TEMPORARY)
            super().__init__(path, block_size=block_size, sort_memory=sort_memory)
            try:
                self._lock = LockFile(path, create=True)
                self._lock.acquire()
            except BaseException:
                self._release()
                raise
            if os.fstat(self._fd).st_nlink:
                return
            # A sweep took it in the moment before it was locked.
            self.__exit__(None)

    @property
    def output(self) -> Output:
        return self._ranges.output

    @property
    def sorter(self) -> Sorter:
        return self._sorter

    def write_tables(self, jobs: Iterable[tuple[bytes, Identity, Job]]) -> None:
        remaining = iter(jobs)
        while batch := list(islice(remaining, JOBS_AT_ONCE)):
            run_jobs(self._ranges, [job for _, _, job in batch])
            for key, identity, job in batch:
                self.list_table(key, identity, job.offset, job.length)

    def list_table(self, key: bytes, identity: Identity, offset: int, length: int) -> None:
        self._list(Entry(key, offset, length, identity.encode()))

    def written_range(self, offset: int, length: int) -> Range:
        if self._written is None or self._written.size < offset + length:
            self.output.flush()
            self._written = Mapping(self._fd, self.output.size, self.path)
        return Range(self._written, offset, length, "a temporary file")

    def list_dropped(self, key: bytes) -> None:
        self._list(Entry(key, 0, 0, b""))

    def sync_ranges(self) -> None:
        """Does the slow part of finishing, so that little is left for when locks are held."""
        self._end_ranges()
        self._sync()

    def finish_as(self, path: str, manifest: Manifest) -> None:
        self._finish(manifest.encode())
        fs.rename(self.path, path)
        fs.sync_folder(os.path.dirname(path))

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._release()
            fs.remove(self.path)
        finally:
            self._lock.close()
