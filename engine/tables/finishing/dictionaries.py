"""A compressed table's dictionaries, as they are stored: in the one row of a companion table.

That table is dropped and made anew on every change. So its id stands for its contents, and every handle in every
process looks again before it writes.
"""

from typing import NamedTuple, Self

from keyrange.caches import remember
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.encoding.compression import Dictionaries
from keyrange.instance.fileset import FileSet
from keyrange.meta.names import DICTIONARIES, companion_key, describe
from keyrange.meta.rows import Identity

CACHED_TABLES = 4096
EXPIRY_SIZE = 8


class Training(NamedTuple):
    """What a table's values are compressed with, and what that was made from.

    A dictionary holds pieces of its samples, so erasing must be able to tell whether those rows are still there.
    """

    by_number: dict[int, bytes]
    current: int = 0  # The number that new values get; 0 if they are compressed without a dictionary.
    # How many rows the table had when the current one was made, and about their bytes before compression.
    rows: int = 0
    size: int = 0
    sampled: tuple[bytes, ...] = ()  # The keys of the samples.
    digest: bytes = b""  # The hash of their values.
    is_settled: bool = True  # Whether all rows have been compressed with the current one.
    # The number that was last given to a dictionary. A load that is under way may still use one that has been deleted.
    last_number: int = 0

    def encode(self) -> bytes:
        return pack_value(self._asdict() | {"sampled": list(self.sampled)})

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = unpack_value(stored)
        return cls(**fields | {"sampled": tuple(fields["sampled"])})

    def dictionaries(self, key: bytes) -> Dictionaries:
        return Dictionaries(self.by_number, self.current, describe(key))


UNTRAINED = Training({})


def header_size(identity: Identity) -> int:
    """Of what comes before the byte that says how a stored value is compressed."""
    return 0 if identity.ttl is None else EXPIRY_SIZE


def training_at(fileset: FileSet, key: bytes, tag: int, offset: int) -> Training:
    companion = companion_key(key, DICTIONARIES)
    identity = fileset.identity(companion, tag, offset)
    stored = None if identity is None else fileset.logged_table(companion, tag, identity.id).at(offset).get(b"")
    return UNTRAINED if stored is None else Training.decode(stored)


def dictionaries_at(fileset: FileSet, key: bytes, tag: int, offset: int) -> Dictionaries:
    identity = fileset.identity(companion_key(key, DICTIONARIES), tag, offset)
    name = key, 0 if identity is None else identity.id
    if (known := fileset.dictionaries.get(name)) is None:
        stored = training_at(fileset, key, tag, offset).dictionaries(key)
        known = remember(fileset.dictionaries, name, stored, CACHED_TABLES)
    return known
