"""The numbered points of a location. A bucket has no locks, so these rules keep savers and pruners apart:

1. Point n + 1 is made by creating its object, which only one saver can do. The loser starts again.
2. It may list only objects that point n lists, and objects whose names start with n + 1. So an object that point n does
   not list, and whose number is not above n, is needed by no later point either.
3. A prune first writes a floor, below which points no longer count, and only then deletes. So a saver that was slow
   enough to create a number which had been pruned makes nothing visible.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from zstandard import DICT_TYPE_RAWCONTENT, ZstdCompressionDict, ZstdCompressor, ZstdDecompressor

from keyrange.backups.location.contract import Location, ObjectDamage, damaged
from keyrange.backups.packs import read_pack
from keyrange.backups.point import Contents, PointHead, StoredPoint, number_in, numbered
from keyrange.errors import CorruptionError, NotFoundError
from keyrange.keyfile.envelope import seal_with_format, unseal_with_format

POINTS = "points"
# Notes are empty objects that sort after every point, so one listing finds them and the newest points.
NOTES = f"{POINTS}/notes"
FLOOR, RESEND, PROBE = f"{NOTES}/floor-", f"{NOTES}/resend-", f"{NOTES}/probe"


def point_name(number: int) -> str:
    return f"{POINTS}/{numbered(number)}"


def floor_note(number: int) -> str:
    return f"{FLOOR}{number}"


def resend_note(name: str) -> str:
    """Says that `verify` has found the object damaged, so the next save must not rely on it."""
    return RESEND + name.replace("/", "_")


def names_to_resend(notes: Iterable[str]) -> set[str]:
    return {note.removeprefix(RESEND).replace("_", "/") for note in notes if note.startswith(RESEND)}


def _as_dictionary(base: bytes) -> ZstdCompressionDict:
    return ZstdCompressionDict(base, dict_type=DICT_TYPE_RAWCONTENT)


def patch_for(contents: bytes, base: bytes) -> bytes:
    return ZstdCompressor(dict_data=_as_dictionary(base)).compress(contents)


class Shelf(NamedTuple):
    """What one listing has found. `numbers` are those of the points that count, rising."""

    numbers: list[int]
    floors: list[int]
    notes: set[str]

    @property
    def floor(self) -> int:
        return max(self.floors, default=0)

    @property
    def expected(self) -> range:
        """The numbers that the location should have, whichever of them were listed."""
        return range(max(self.floor, 1), self.numbers[-1] + 1) if self.numbers else range(0)


class Series:
    """Threads may share it."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._newest = 0  # Where to start looking for the newest point.
        self._base = "", b""

    def listed(self, first: int = 0) -> Shelf:
        """The points from the number `first` on."""
        while True:
            names = {name for name, _ in self.location.sizes(POINTS, point_name(first - 1) if first else "")}
            notes = {name for name in names if name.startswith(NOTES)}
            floors = [int(digits) for name in notes if (digits := name.removeprefix(FLOOR)).isdecimal()]
            floor = max(floors, default=0)
            numbers = sorted(each for name in names if (each := number_in(name)) and name == point_name(each))
            # A listing is not of one moment: it may have missed the newest point, and seen the floor that rose to it.
            if not floor or floor <= first or (numbers and numbers[-1] >= floor):
                return Shelf([each for each in numbers if each >= floor], floors, notes)
            first = floor

    def newest(self) -> Shelf:
        """As `listed`, but it may leave out any point that is not the newest."""
        shelf = self.listed(self._newest)
        if not shelf.numbers and self._newest:
            shelf = self.listed()
        self._newest = shelf.numbers[-1] if shelf.numbers else 0
        return shelf

    def no_points(self) -> NotFoundError:
        return NotFoundError(f"there is no backup at {self.location.address}")

    def is_pruned(self, number: int) -> bool:
        return self.newest().floor > number

    def point(self, number: int) -> StoredPoint:
        sealed = self.location.get(name := point_name(number))
        try:
            data = unseal_with_format(sealed, name, name.encode())
        except CorruptionError:
            raise damaged(name, "is cut short or fails its checksum") from None
        return StoredPoint(msgspec.msgpack.decode(data, type=PointHead), len(sealed))

    def first_readable(self, numbers: Iterable[int]) -> StoredPoint | None:
        for number in numbers:
            try:
                return self.point(number)
            except ObjectDamage:
                continue
        return None

    def base(self, head: PointHead) -> bytes:
        if (known := self._base)[0] != head.base:
            self._base = known = head.base, b"".join(read_pack(self.location, head.base))
        return known[1]

    def contents(self, head: PointHead) -> Contents:
        encoded = ZstdDecompressor(_as_dictionary(self.base(head))).decompress(head.patch)
        return msgspec.msgpack.decode(encoded, type=Contents)

    def add(self, head: PointHead) -> StoredPoint | None:
        """Makes the point visible, unless another save has taken its number."""
        name = point_name(head.number)
        sealed = seal_with_format(msgspec.msgpack.encode(head), name.encode())
        is_added = self.location.create(name, sealed) and not self.is_pruned(head.number)
        return StoredPoint(head, len(sealed)) if is_added else None
