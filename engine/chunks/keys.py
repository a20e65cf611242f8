"""The keys of a chunked index's table, and its list of chunks. docs/format.md has the rows."""

import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

from keyrange.errors import CorruptionError
from keyrange.log.batch import Batch
from keyrange.meta.names import holds_records

# No index has an empty entry. A row with this key says that the table has rows which are no entries.
FLAG = b""
# Loose entries lie between these. They start with UTF-8 text, which has no byte 0xFF.
LOOSE = b"\0", b"\xff"
LIST, MARKS, MOVES, CHUNKS, PAST_CHUNKS = (b"\xff" + bytes([kind]) for kind in range(5))
# The bytes of a mark's or a move's key before the id.
BEFORE_ID = len(MARKS)
# Above the letters of all the parts of a chunk.
PAST_PARTS = b"\xff"
NAME_SIZE = 8
# The parts that every chunk has, by the byte that follows its name. A kind of index uses other bytes for its own.
CHARGES, DEAD, ID_ENDS, IDS = b"c", b"d", b"e", b"i"

Rows = list[tuple[bytes, bytes | None]]
_ENTRY = struct.Struct("<8sIIQ?")


class ListedChunk(NamedTuple):
    """`variant` stands for whatever else of the columns its contents depend on.

    `charge` is what its live records count for in the tenant's usage. A chunk that `is_full` is not merged with others.
    """

    name: bytes
    records: int
    variant: int
    charge: int
    is_full: bool


def malformed_chunk() -> CorruptionError:
    return CorruptionError("a chunk of an index is malformed; reindex() rebuilds it")


def new_name() -> bytes:
    return os.urandom(NAME_SIZE)


def list_rows(chunks: Iterable[ListedChunk]) -> Rows:
    """The list starts with a random name, so that whoever has read an earlier one can tell that it was replaced."""
    return [(FLAG, b""), (LIST, new_name() + b"".join(_ENTRY.pack(*each) for each in chunks))]


def read_list(stored: bytes) -> list[ListedChunk]:
    if len(stored) % _ENTRY.size != NAME_SIZE:
        raise malformed_chunk()
    return list(map(ListedChunk._make, _ENTRY.iter_unpack(stored[NAME_SIZE:])))


def only_marked(batch: Batch) -> set[bytes]:
    """The indexes in which the batch puts nothing but the marks of deleted records, which must pass as deletes do."""
    return {key for key in batch.tables_put() - batch.tables_put(MARKS) if not holds_records(key)}
