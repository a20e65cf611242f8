"""The manifest and the tables' rows, as Table.meta and the trailers hold them, and their bytes."""

import struct
from typing import NamedTuple, Self

from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import KEYFILE, SEGMENT, file_name

IDENTITY = struct.Struct("<QBB")
EXTENT = struct.Struct("<QQQ")
MANIFEST = struct.Struct("<16sQQQ")
FILE = struct.Struct("<Q")

KEY_TYPES = ("bytes", "str", "tuple")
VALUE_TYPES = ("bytes", "msgpack")
# A table that moves to another shard gets this many new low bits in its id. The rest say that it is the same table.
MOVE_BITS = 16


def _pack_file(name: str) -> int:
    """A file's name as one word: twice its number, plus 1 for a keyfile."""
    return int(name.partition(".")[0]) << 1 | name.endswith(KEYFILE)


def _unpack_file(packed: int) -> str:
    return file_name(packed >> 1, KEYFILE if packed & 1 else SEGMENT)


class Identity(NamedTuple):
    """A table's id, which is random and so never reused, and its types as indexes into KEY_TYPES and VALUE_TYPES."""

    id: int
    keys: int
    values: int

    def same_table(self, other: "Identity") -> bool:
        return self.id >> MOVE_BITS == other.id >> MOVE_BITS

    def encode(self) -> bytes:
        return IDENTITY.pack(*self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != IDENTITY.size or data[-2] >= len(KEY_TYPES) or data[-1] >= len(VALUE_TYPES):
            raise damage("a table's options are unreadable")
        return cls._make(IDENTITY.unpack(data))


class CatalogRow(NamedTuple):
    """One table. Its extents come newest first, and there is always at least one."""

    identity: Identity
    extents: tuple[Extent, ...]

    def encode(self) -> bytes:
        extents = (EXTENT.pack(_pack_file(file), offset, length) for file, offset, length in self.extents)
        return self.identity.encode() + b"".join(extents)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        extents = EXTENT.iter_unpack(data[IDENTITY.size :])
        return cls(
            Identity.decode(data[: IDENTITY.size]),
            tuple(Extent(_unpack_file(file), offset, length) for file, offset, length in extents),
        )


class Manifest(NamedTuple):
    """The store as a whole at one generation."""

    store_id: bytes
    generation: int
    first_log: int  # Everything in earlier logs is in the files.
    garbage: int  # An estimate of the bytes that drops and deletes have made dead.
    files: tuple[str, ...]  # Oldest first.

    def encode(self) -> bytes:
        return MANIFEST.pack(*self[:-1]) + b"".join(FILE.pack(_pack_file(name)) for name in self.files)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) < MANIFEST.size or len(data) % FILE.size:
            raise damage("the list of live files is unreadable")
        files = tuple(_unpack_file(packed) for (packed,) in FILE.iter_unpack(data[MANIFEST.size :]))
        return cls._make((*MANIFEST.unpack_from(data), files))
