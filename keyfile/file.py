"""A whole keyfile:  header | range ... | directory | note | footer

The directory is itself a range, from each range's name to its extent, so finding one reads no others.
The note is free for the writer to use. Directory, note and footer together are the trailer.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from keyrange.errors import NotFoundError
from keyrange.keyfile import fs, syscalls
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.envelope import FORMAT_VERSION, damage, require_known_format, seal, unseal
from keyrange.keyfile.output import Output
from keyrange.keyfile.reader import Range
from keyrange.keyfile.sorter import Sorter
from keyrange.keyfile.writer import RangeWriter

BLOCK_SIZE = 4096
SORT_MEMORY = 96 << 20

MAGIC = b"KEYRANGE"
HEADER = struct.Struct("<8sII40x")
HEADER_SIZE = HEADER.size + 8
FOOTER = struct.Struct("<QQ")
FOOTER_SIZE = FOOTER.size + 8
PLACE = struct.Struct("<QQ")


class Extent(NamedTuple):
    """Where a range is: a file's name, the start offset in it, and the length in bytes."""

    file: str
    offset: int
    length: int


class Entry(NamedTuple):
    """One line of a directory. `detail` is the writer's own."""

    name: bytes
    offset: int
    length: int
    detail: bytes


class KeyfileWriter:
    """Writes a new keyfile. Leaving the `with` block finishes and syncs it; an error there removes it."""

    def __init__(
        self, path: str | os.PathLike[str], *, block_size: int = BLOCK_SIZE, sort_memory: int = SORT_MEMORY
    ) -> None:
        self.path = os.fspath(path)
        self._fd = fs.create(self.path)
        self._entries: dict[bytes, bytes] = {}
        self._directory: tuple[int, int] | None = None
        try:
            folder = os.path.dirname(self.path) or "."
            self._ranges = RangeWriter(Output(self.path, self._fd), folder, block_size)
        except BaseException:
            os.close(self._fd)
            fs.remove(self.path)
            raise
        self._sorter = Sorter(self._ranges, sort_memory)
        self._ranges.output.write(seal(HEADER.pack(MAGIC, FORMAT_VERSION, 0)))

    def add_range(self, name: bytes, pairs: Iterable[tuple[bytes, bytes]]) -> Extent:
        """Writes `pairs`, in any order, as one range. The last of equal keys wins."""
        offset, length = self._write_sorted(pairs)
        self._list(Entry(name, offset, length, b""))
        return Extent(os.path.basename(self.path), offset, length)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        finished = False
        try:
            if kind is None:
                self._finish(b"")
                finished = True
        finally:
            self._release()
            if not finished:
                fs.remove(self.path)

    def _write_sorted(self, pairs: Iterable[tuple[bytes, bytes]]) -> tuple[int, int]:
        self._sorter.begin(False)
        self._sorter.add_pairs(pairs)
        return self._sorter.finish()

    def _list(self, entry: Entry) -> None:
        self._entries[entry.name] = PLACE.pack(entry.offset, entry.length) + entry.detail

    def _sync(self) -> None:
        self._ranges.output.flush()
        syscalls.sync(self._fd, self.path)

    def _end_ranges(self) -> tuple[int, int]:
        if self._directory is None:
            self._directory = self._write_sorted(self._entries.items())
        return self._directory

    def _finish(self, note: bytes) -> None:
        output = self._ranges.output
        output.write(seal(note + FOOTER.pack(*self._end_ranges())))
        output.flush()
        with fs.storage_errors():
            # A sort may have streamed further than its range finally reached.
            if os.fstat(self._fd).st_size > output.size:
                os.ftruncate(self._fd, output.size)
        self._sync()

    def _release(self) -> None:
        if self._fd >= 0:
            self._sorter.close()
            self._ranges.close()
            os.close(self._fd)
            self._fd = -1


class Keyfile:
    """A finished keyfile, mapped. It holds no descriptor and needs no closing; threads may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.path.basename(path)
        with fs.storage_errors():
            try:
                self._mapping = fs.map_file(os.fspath(path))
            except FileNotFoundError:
                raise NotFoundError(f"{os.fspath(path)} does not exist") from None
        data = memoryview(self._mapping)
        self.size = len(data)
        if self.size < HEADER_SIZE + FOOTER_SIZE:
            raise damage(f"{self.name} is too short to be a keyfile")
        magic, version, flags = HEADER.unpack(unseal(bytes(data[:HEADER_SIZE]), f"{self.name}: the header"))
        if magic != MAGIC:
            raise damage(f"{self.name} is not a keyfile")
        require_known_format(version, flags, self.name)
        offset, length = FOOTER.unpack_from(data, self.size - FOOTER_SIZE)
        self._trailer_offset: int = offset
        if not HEADER_SIZE <= offset < offset + length <= self.size - FOOTER_SIZE:
            raise damage(f"{self.name} is cut short, or its footer is damaged")
        self._note = unseal(bytes(data[offset + length :]), f"{self.name}: the footer")[: -FOOTER.size]
        self._directory = Range(self._mapping, offset, length, f"{self.name}, trailer")

    def extents(self) -> dict[bytes, Extent]:
        """Every range's extent, by name."""
        return {entry.name: Extent(self.name, entry.offset, entry.length) for entry in self._entries()}

    def get(self, extent: Extent, key: bytes) -> bytes | None:
        """A binary search inside `extent`. Each call checks the range's index anew."""
        return self._open(extent).get(key)

    def scan(
        self, extent: Extent, start: bytes | None = None, stop: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """The rows of `extent` with `start <= key < stop`."""
        for key, value in cursor_over(self._open(extent), reverse).rows(stop if reverse else start):
            if (start is not None and key < start) or (stop is not None and key >= stop):
                return
            if value is not None:
                yield key, value

    def _open(self, extent: Extent) -> Range:
        return Range(self._mapping, extent.offset, extent.length, f"{self.name}, offset {extent.offset}")

    def _entry(self, name: bytes) -> Entry | None:
        listed = self._directory.get(name)
        return None if listed is None else self._parse(name, listed)

    def _entries(self, prefix: bytes = b"") -> Iterator[Entry]:
        for name, listed in cursor_over(self._directory).rows(prefix):
            if not name.startswith(prefix):
                return
            yield self._parse(name, listed or b"")

    def _parse(self, name: bytes, listed: bytes) -> Entry:
        if len(listed) < PLACE.size:
            raise damage(f"{self.name}: an entry of the trailer is cut short")
        offset, length = PLACE.unpack_from(listed)
        return Entry(name, offset, length, listed[PLACE.size :])
