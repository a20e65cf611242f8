"""Sending one of a store's files: its bytes in pieces, and an index of its ranges by tenant."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import msgpack

from keyrange.backups.frames import mark_of
from keyrange.backups.packs import pack, pack_by_tenant
from keyrange.backups.point import CHUNK_SIZE, PIECE_SIZE, SavedFile
from keyrange.backups.saving.checking import damage_among
from keyrange.backups.saving.sender import Outlet
from keyrange.errors import CorruptionError
from keyrange.instance.fileset import tenant_tag
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import Entry
from keyrange.keyfile.syscalls import Mapping
from keyrange.meta.names import prefix_of
from keyrange.meta.storefile import StoreFile

Opened = Callable[[], StoreFile]
Raw = Callable[[], Mapping]


def _message(error: CorruptionError) -> str:
    return str(error).removesuffix(REPAIR_ADVICE)


def _damaged_ranges(file: StoreFile, entries: Iterable[Entry]) -> list[tuple[bytes, str]]:
    ranges, found = {}, []
    for entry in sorted((entry for entry in entries if entry.detail), key=lambda entry: entry.offset):
        try:
            ranges[entry.name] = file.fresh_range(entry)
        except CorruptionError as error:
            found.append((entry.name, _message(error)))
    keys = list(ranges)
    return found + [(keys[index], _message(error)) for index, error in damage_among((*ranges.values(),)).items()]


def is_sound(opened: Opened) -> bool:
    try:
        (file := opened()).verify_trailer()
    except CorruptionError:
        return False
    return not _damaged_ranges(file, file.entries())


class FileUpload:
    """`opened` gives the file. If its trailer is damaged, `raw` gives its bytes, which are sent as they are."""

    def __init__(self, sender: Outlet, stamp: int, opened: Opened, raw: Raw) -> None:
        self._sender, self._index_head = sender, 0
        self._damage: list[tuple[bytes, str]] = []
        self._stored: list[int] = []
        try:
            file = opened()
            file.verify_trailer()
        except CorruptionError as error:
            self._damage.append((b"", _message(error)))
            self._mapping, self.has_index = raw(), False
        else:
            self._mapping, self.has_index = file.mapping, True
            sender.plan(partial(self._check_and_index, file), 0)
        self._saved = SavedFile(stamp, self._mapping.size, sender.point)
        for piece in self._saved.pieces:
            sender.plan(partial(self._send_piece, piece), min(PIECE_SIZE, self._saved.size - piece * PIECE_SIZE))

    def saved(self) -> SavedFile:
        """Once the sender has run."""
        saved = self._saved
        return SavedFile(saved.stamp, saved.size, saved.point, self._index_head, sum(self._stored), (*self._damage,))

    def _check_and_index(self, file: StoreFile) -> None:
        entries, groups = list(file.entries()), defaultdict[int, bytearray](bytearray)
        self._damage += _damaged_ranges(file, entries)
        for entry in entries:
            groups[mark_of(tenant_tag(prefix_of(entry.name)))] += msgpack.packb(tuple(entry))
        data, self._index_head = pack_by_tenant(name := self._saved.index_name, groups)
        self._stored.append(self._sender.send(name, data))

    def _send_piece(self, piece: int) -> None:
        start, name = piece * PIECE_SIZE, self._saved.piece_name(piece)
        self._mapping.read_ahead(start, PIECE_SIZE)
        data = memoryview(self._mapping)[start : start + PIECE_SIZE]
        chunks = [data[offset : offset + CHUNK_SIZE] for offset in range(0, len(data), CHUNK_SIZE)]
        self._stored.append(self._sender.send(name, pack(name, chunks).data))
