"""Keyfiles as a store reads them: ranges are named by table, and the note says whose file it is."""

import struct
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter

from keyrange.errors import CorruptionError, NotFoundError
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.envelope import CHECKSUM, REPAIR_ADVICE, damage
from keyrange.keyfile.file import HEADER_SIZE, Entry, MappedKeyfile
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.keyfile.survey import bytes_between
from keyrange.meta.manifest import FileFacts, Position
from keyrange.meta.names import describe
from keyrange.meta.openranges import OpenRanges

# What a note starts with: the store id, and the generation of the file's newest rows, which only a repair needs.
NOTE = struct.Struct("<16sQ")


class TableDamage(CorruptionError):
    """Damage that concerns one table. Its message names the tenant, and so must reach no other."""


def table_damage(problem: str) -> TableDamage:
    return TableDamage(problem + REPAIR_ADVICE)


def _report(found: dict[bytes, str], name: str, key: bytes, reason: str) -> TableDamage:
    found[key] = f"{name}, {describe(key)}: {reason}"
    return table_damage(found[key])


def key_bounds(table: bytes, start: Position, stop: Position) -> tuple[bytes, bytes | None]:
    """The keys of `table` that lie between two positions."""
    return start[1] if start[0] == table else b"", stop[1] if stop[0] == table else None


class StoreFile(MappedKeyfile, OpenRanges):
    """A keyfile or segment of a store. In its trailer, an entry without detail says that the table was dropped."""

    def __init__(self, folder: Folder, name: str) -> None:
        if (file := folder.find(name)) is None:
            raise NotFoundError(f"{folder.path_of(name)} does not exist")
        MappedKeyfile.__init__(self, name, map_whole(file))
        if len(self.note) < NOTE.size:
            raise damage(f"{name} is not a store's file")
        self.store_id, self.age = NOTE.unpack_from(self.note)
        (stamp,) = CHECKSUM.unpack_from(self.mapping, self.size - CHECKSUM.size)
        self.facts = FileFacts(self.size, self.trailer_offset - HEADER_SIZE, stamp)
        # By table key, the damage that this process has come across.
        self.found_damage: dict[bytes, str] = {}
        OpenRanges.__init__(self, self.mapping, self._directory, partial(_report, self.found_damage, name))

    def table_keys(self) -> Iterator[bytes]:
        return map(itemgetter(0), cursor_over(self._directory).rows(b""))

    def entries_between(self, start: Position, stop: Position) -> Iterator[Entry]:
        """The entries of the tables that lie between two positions, wholly or in part."""
        for name, listed in cursor_over(self._directory).rows(start[0]):
            if (name, b"") >= stop:
                return
            yield self._parse(name, listed or b"")

    def share(self, entry: Entry, start: Position, stop: Position) -> int:
        """About how many of the entry's bytes lie between two positions; 0 exactly if it means nothing there.

        An entry without rows counts where its table starts, since it says that the table exists, or was dropped.
        """
        low, high = key_bounds(entry.name, start, stop)
        if not entry.detail or (not low and high is None):
            return max(entry.length, not low)
        try:
            rows = self.range(entry)
            if not low and rows.is_empty:
                return entry.length
            return bytes_between(rows, low, high)
        except CorruptionError:
            return entry.length

    def bytes_in(self, start: Position, stop: Position) -> int:
        return sum(self.share(entry, start, stop) for entry in self.entries_between(start, stop))

    def holds_any(self, start: Position, stop: Position) -> bool:
        return any(self.share(entry, start, stop) for entry in self.entries_between(start, stop))


def current_entries(listings: Iterable[tuple[StoreFile, Entry | None]]) -> list[tuple[StoreFile, Entry]]:
    """Of what files say of one table, newest first, all that comes after its last creation. Empty if it was dropped."""
    found: list[tuple[StoreFile, Entry]] = []
    for file, entry in listings:
        if entry is not None:
            if not entry.detail or (found and entry.detail != found[0][1].detail):
                break
            found.append((file, entry))
    return found
