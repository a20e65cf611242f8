"""A whole keyfile:  header | range ... | directory | note | footer

The directory is itself a range, from each range's name to its extent, so finding one reads no others.
The note is free for the writer to use. Directory, note and footer together are the trailer.
"""

import errno
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.errors import NotFoundError, StorageError
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import damage, require_known_format, unseal
from keyrange.keyfile.fs import map_whole
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping

BLOCK_SIZE = 4096

MAGIC = b"KEYRANGE"
# Magic, version and flags. In the file a checksum follows it, as one does the footer.
HEADER = struct.Struct("<8sII40x")
HEADER_SIZE = HEADER.size + 8
# The directory's offset and length.
FOOTER = struct.Struct("<QQ")
FOOTER_SIZE = FOOTER.size + 8
# A range's offset and length, with which its value in the directory starts.
PLACE = struct.Struct("<QQ")


class Extent(NamedTuple):
    """Where a range is: a file's name, the start offset in it, and the length in bytes."""

    file: str
    offset: int
    length: int


class Entry(NamedTuple):
    """What the directory says of one range. `detail` is free for the writer to use."""

    name: bytes
    offset: int
    length: int
    detail: bytes


class MappedKeyfile:
    """A finished keyfile with its trailer read. Stores and exports build on this; users get a Keyfile."""

    def __init__(self, name: str, mapping: Mapping) -> None:
        self.name, self.mapping = name, mapping
        data = memoryview(self.mapping)
        self.size = len(data)
        if self.size < HEADER_SIZE + FOOTER_SIZE:
            raise damage(f"{self.name} is too short to be a keyfile")
        mapping.expect_random_reads()
        # The disk can read the footer while the header is waited for.
        mapping.read_ahead(self.size - FOOTER_SIZE, FOOTER_SIZE)
        magic, version, flags = HEADER.unpack(unseal(bytes(data[:HEADER_SIZE]), f"{self.name}: the header"))
        if magic != MAGIC:
            raise damage(f"{self.name} is not a keyfile")
        require_known_format(version, flags, self.name)
        offset, length = FOOTER.unpack_from(data, self.size - FOOTER_SIZE)
        self.trailer_offset: int = offset
        if not HEADER_SIZE <= offset < offset + length <= self.size - FOOTER_SIZE:
            raise damage(f"{self.name} is cut short, or its footer is damaged")
        mapping.read_ahead(offset + length, self.size)
        self.note = unseal(bytes(data[offset + length :]), f"{self.name}: the footer")[: -FOOTER.size]
        self._directory = Range(self.mapping, offset, length, f"{self.name}, trailer")

    def open_range(self, extent: Extent) -> Range:
        return Range(self.mapping, extent.offset, extent.length, f"{self.name}, offset {extent.offset}")

    def verify_trailer(self) -> None:
        self._directory.verify()

    def entry(self, name: bytes) -> Entry | None:
        listed = self._directory.get(name)
        return None if listed is None else self._parse(name, listed)

    def entries(self, prefix: bytes = b"") -> Iterator[Entry]:
        for name, listed in cursor_over(self._directory).rows(prefix):
            if not name.startswith(prefix):
                return
            yield self._parse(name, listed or b"")

    def _parse(self, name: bytes, listed: bytes) -> Entry:
        if len(listed) < PLACE.size:
            raise damage(f"{self.name}: an entry of the trailer is cut short")
        offset, length = PLACE.unpack_from(listed)
        return Entry(name, offset, length, listed[PLACE.size :])


def map_keyfile(path: str | os.PathLike[str]) -> MappedKeyfile:
    try:
        file = Descriptor(os.fspath(path), os.O_RDONLY)
    except StorageError as error:
        if error.errno != errno.ENOENT:
            raise
        raise NotFoundError(f"{os.fspath(path)} does not exist") from None
    return MappedKeyfile(os.path.basename(path), map_whole(file))


class Keyfile:
    """A finished keyfile, mapped. It holds no descriptor and needs no closing; threads may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = map_keyfile(path)
        self.name, self.size = self._file.name, self._file.size

    def extents(self) -> dict[bytes, Extent]:
        """Every range's extent, by name."""
        return {entry.name: Extent(self.name, entry.offset, entry.length) for entry in self._file.entries()}

    def get(self, extent: Extent, key: bytes) -> bytes | None:
        """A binary search inside `extent`. Each call checks the range's index anew."""
        return self._file.open_range(extent).get(key)

    def scan(
        self, extent: Extent, start: bytes | None = None, stop: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """The rows of `extent` with `start <= key < stop`."""
        for key, value in cursor_over(self._file.open_range(extent), reverse).rows(stop if reverse else start):
            if (start is not None and key < start) or (stop is not None and key >= stop):
                return
            if value is not None:
                yield key, value
