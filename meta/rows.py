"""A table's identity and its row, as Table.meta and the trailers hold them."""

import struct
from typing import NamedTuple, Self

from keyrange.keyfile import Extent
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import id_of, name_of

IDENTITY = struct.Struct("<QBB")
TTL = struct.Struct("<d")
EXTENT = struct.Struct("<QQQ")

KEY_TYPES = ("bytes", "str", "tuple", "int", "uuid")
VALUE_TYPES = ("bytes", "msgpack")
# Flags that are added to the stored type of the values. With the second, the table's ttl follows.
COMPRESSED, EXPIRING = 0x40, 0x80
# A table that moves to another shard, or whose rows an import replaces, gets this many new low bits in its id. The rest
# say that it is the same table.
MOVE_BITS = 16


class Identity(NamedTuple):
    """A table's id, which is random and so never reused, its types as indexes into KEY_TYPES and VALUE_TYPES,
    and the options that were chosen with them.
    """

    id: int
    keys: int
    values: int
    ttl: float | None = None
    compress: bool = False

    @property
    def value_kind(self) -> int:
        """The type of the values with its flags, which says all that is needed to read one."""
        return self.values | COMPRESSED * self.compress | EXPIRING * (self.ttl is not None)

    def same_table(self, other: "Identity") -> bool:
        return self.id >> MOVE_BITS == other.id >> MOVE_BITS

    def encode(self) -> bytes:
        if self.ttl is None:
            return IDENTITY.pack(self.id, self.keys, self.values | COMPRESSED * self.compress)
        return IDENTITY.pack(self.id, self.keys, self.value_kind) + TTL.pack(self.ttl)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        # Most tables have no options, and a flush decodes the identity of each.
        if len(data) == IDENTITY.size and data[-2] < len(KEY_TYPES) and data[-1] < len(VALUE_TYPES):
            return tuple.__new__(cls, (*IDENTITY.unpack(data), None, False))
        if len(data) == identity_size(data):
            id, keys, kind = IDENTITY.unpack_from(data)
            values, ttl = kind & ~(COMPRESSED | EXPIRING), None if kind < EXPIRING else TTL.unpack(data[-TTL.size :])[0]
            if keys < len(KEY_TYPES) and values < len(VALUE_TYPES) and (ttl is None or ttl > 0):
                return tuple.__new__(cls, (id, keys, values, ttl, kind & COMPRESSED != 0))
        raise damage("a table's options are unreadable")


def identity_size(data: bytes) -> int:
    """The size of the identity that `data` starts with."""
    return IDENTITY.size + TTL.size * (len(data) >= IDENTITY.size and data[IDENTITY.size - 1] >= EXPIRING)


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
        size = identity_size(data)
        extents = EXTENT.iter_unpack(data[size:])
        return cls(
            Identity.decode(data[:size]),
            tuple(Extent(name_of(file), offset, length) for file, offset, length in extents),
        )
