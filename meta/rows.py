"""A table's identity and its row, as Table.meta and the trailers hold them."""

import struct
from typing import NamedTuple, Self

from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import id_of, name_of

IDENTITY = struct.Struct("<QBB")
EXTENT = struct.Struct("<QQQ")

KEY_TYPES = ("bytes", "str", "tuple")
VALUE_TYPES = ("bytes", "msgpack")
# A table that moves to another shard gets this many new low bits in its id. The rest say that it is the same table.
MOVE_BITS = 16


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
        return tuple.__new__(cls, IDENTITY.unpack(data))


class CatalogRow(NamedTuple):
    """One table, with its extents newest first.

    A table that spans several regions has none here. The manifest lists its files, with their key bounds.
    """

    identity: Identity
    extents: tuple[Extent, ...]

    def encode(self) -> bytes:
        extents = (EXTENT.pack(id_of(file), offset, length) for file, offset, length in self.extents)
        return self.identity.encode() + b"".join(extents)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        extents = EXTENT.iter_unpack(data[IDENTITY.size :])
        return cls(
            Identity.decode(data[: IDENTITY.size]),
            tuple(Extent(name_of(file), offset, length) for file, offset, length in extents),
        )
