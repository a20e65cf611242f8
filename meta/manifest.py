"""The manifest: the store as a whole at one generation.

All rows of all tables are in one order, by table key and then by key. The manifest cuts that order into regions, and
lists for each the files that count there. What a file holds for a region that does not list it is dead.

A boundary lies between two tables or inside one. A table with a boundary inside it *spans* regions, and shares them
with no other table. The first of them always lists a file that has its identity.
"""

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import msgpack

from keyrange.host.computed import computed_once
from keyrange.keyfile.envelope import FORMAT, FORMAT_VERSION, damage, require_known_format, seal, unseal
from keyrange.meta.names import past_prefix

# A place in the order of all rows: a table key, and a key of that table.
Position = tuple[bytes, bytes]
START, END = (b"", b""), (past_prefix(b""), b"")

# No table has this key: a table key has a name after its tenant's prefix.
MANIFEST_KEY = b"\0"
# The store id, the generation, the first log, and the number of the next file.
HEAD = struct.Struct("<16sQQQ")


class Region(NamedTuple):
    """The rows from `start` up to the next region's start.

    `files` are ids, oldest first, and `sizes` about how many bytes each has here. `dead` estimates how many of those
    bytes have been overwritten, deleted or dropped.
    """

    start: Position
    files: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    dead: int = 0

    @property
    def size(self) -> int:
        return sum(self.sizes)


class FileFacts(NamedTuple):
    """A file's size, the bytes of its ranges, and its last checksum, which tells it from any other file."""

    size: int
    body: int
    stamp: int


class Damage(NamedTuple):
    """A range that has failed a check and is set aside. `table` is empty if it is the file's header or trailer."""

    file: int
    table: bytes
    message: str


def tenant_edges(prefix: bytes) -> tuple[Position, Position]:
    return (prefix, b""), (past_prefix(prefix), b"")


def _words(numbers: Iterable[int]) -> bytes:
    return array("Q", numbers).tobytes()


def _numbers(words: bytes) -> Sequence[int]:
    return memoryview(words).cast("Q")


class Manifest:
    """Made from its `sealed` bytes. Only what a reader needs is decoded at once, so that opening stays quick."""

    def __init__(self, sealed: bytes, what: str) -> None:
        self.sealed = sealed
        data = unseal(sealed, what, MANIFEST_KEY)
        self.format, flags = FORMAT.unpack_from(data)
        require_known_format(self.format, flags, what.partition(":")[0])
        self._read(data[FORMAT.size :])

    def _read(self, data: bytes) -> None:
        self.store_id: bytes
        self.generation: int
        self.first_log: int  # Everything in earlier logs is in the files.
        self.next_file: int
        try:
            self.store_id, self.generation, self.first_log, self.next_file = HEAD.unpack_from(data)
            if self.format == 1:
                # Format 1 is one region. It has no facts about the files, and an estimate where the next number is.
                ids = list(_numbers(data[HEAD.size :]))
                region = Region(START, tuple(ids), (0,) * len(ids), self.next_file)
                columns = _columns([region], dict.fromkeys(ids, FileFacts(0, 0, 0)), ())
                self.next_file = self.generation + 1
            else:
                columns = msgpack.unpackb(data[HEAD.size :])
            self.first_tables: list[bytes]  # For each region, the table key at which it starts.
            self._keys: list[bytes]
            self.stacks: list[bytes]  # For each region, the id and the size of each of its files, as 64-bit words.
            self.first_tables, self._keys, self.stacks, self._dead, ids, self._facts, marks = columns
            self.file_ids = _numbers(ids)
            self.damage = tuple(Damage(*each) for each in marks)
        except (ValueError, TypeError, struct.error):
            raise damage("the list of live files is unreadable") from None

    @classmethod
    def of(
        cls,
        store_id: bytes,
        generation: int,
        first_log: int,
        next_file: int = 1,
        regions: Sequence[Region] = (Region(START),),
        facts: Mapping[int, FileFacts] | None = None,
        marks: Iterable[Damage] = (),
    ) -> Self:
        data = FORMAT.pack(FORMAT_VERSION, 0) + HEAD.pack(store_id, generation, first_log, next_file)
        made = cls(seal(data + msgpack.packb(_columns(regions, facts or {}, marks)), MANIFEST_KEY), "the manifest")
        made.regions = tuple(regions)
        return made

    @classmethod
    def from_format_1_note(cls, note: bytes) -> Self:
        """In format 1, each file's note is the manifest that it was published with."""
        return cls(seal(FORMAT.pack(1, 0) + note, MANIFEST_KEY), "a trailer")

    @computed_once
    def regions(self) -> tuple[Region, ...]:
        starts, stacks = zip(self.first_tables, self._keys, strict=True), map(_numbers, self.stacks)
        return tuple(
            Region(start, tuple(stack[::2]), tuple(stack[1::2]), dead)
            for start, stack, dead in zip(starts, stacks, _numbers(self._dead), strict=True)
        )

    @computed_once
    def facts(self) -> dict[int, FileFacts]:
        """By id, in the order in which the files were published."""
        return dict(zip(self.file_ids, map(FileFacts._make, struct.iter_unpack("<QQQ", self._facts)), strict=True))

    @computed_once
    def size(self) -> int:
        return sum(_numbers(self._facts)[::3])

    @computed_once
    def depth(self) -> int:
        """The most files that any one lookup may have to ask."""
        return max(map(len, self.stacks)) // 16

    def stamp(self, file: int) -> int | None:
        """None if the file is not live."""
        index = bisect_left(self.file_ids, file)
        return _numbers(self._facts)[3 * index + 2] if file in self.file_ids[index : index + 1] else None

    def files_in(self, region: int) -> Sequence[int]:
        return _numbers(self.stacks[region])[::2]

    def start(self, region: int) -> Position:
        """Where the region starts, and so where the one before it stops."""
        return (self.first_tables[region], self._keys[region]) if region < len(self.first_tables) else END

    def tenant_bounds(self, region: int, prefix: bytes) -> tuple[Position, Position]:
        """The part of the region that can hold this tenant's tables; all of it for an empty prefix."""
        first, end = tenant_edges(prefix)
        return max(self.start(region), first), min(self.start(region + 1), end)

    def span(self, table: bytes) -> range:
        """The regions that hold the table."""
        first, end = bisect_left(self.first_tables, table), bisect_right(self.first_tables, table)
        return range(min(first, end - 1), end)

    def starts_in(self, span: range) -> list[bytes]:
        """The key at which each region of a spanning table starts."""
        return list(self._keys[span.start : span.stop])

    def under(self, prefix: bytes) -> range:
        """The regions that can hold this tenant's tables; all for an empty prefix."""
        return range(self.span(prefix).start, bisect_left(self.first_tables, past_prefix(prefix)))


def _columns(regions: Sequence[Region], facts: Mapping[int, FileFacts], marks: Iterable[Damage]) -> list[Any]:
    ids = sorted(facts)
    return [
        [region.start[0] for region in regions],
        [region.start[1] for region in regions],
        [_words(chain.from_iterable(zip(region.files, region.sizes, strict=True))) for region in regions],
        _words(region.dead for region in regions),
        _words(ids),
        _words(chain.from_iterable(map(facts.__getitem__, ids))),
        list(marks),
    ]
