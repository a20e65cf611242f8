"""What a point lists, and the names of the objects that hold it.

Every object's name starts with the number of the point that it was sent for. series.py says why.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from keyrange.backups.packs import head_size_for
from keyrange.log.logfiles import HEADER
from keyrange.log.logreader import HEADER_SIZE
from keyrange.maintenance.verify import Problem
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import LOG, ROUTER, file_name

DATA = "data"
# A file is sent in pieces of this size, each a pack of chunks of the second.
PIECE_SIZE, CHUNK_SIZE = 4 << 20, 16 << 10
POINTS_PER_FOLDER = 1000
EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class BackupPoint:
    """The store as it was at `time`. Ids rise by one with each save.

    `bytes_sent` is what its save wrote to the location. `problems` is the damage that the store had, which the point
    keeps as it is.
    """

    id: int
    time: datetime
    bytes_sent: int = field(compare=False)
    problems: list[Problem] = field(default_factory=list, compare=False)


def numbered(number: int) -> str:
    """Sorts as the numbers do, and keeps folders small."""
    return f"{number // POINTS_PER_FOLDER:09d}/{number % POINTS_PER_FOLDER:03d}"


def number_in(name: str) -> int | None:
    """The number of the point that an object is, or was sent for. None if the name is not one of ours."""
    digits = name.partition("/")[2][: len(numbered(0))].replace("/", "", 1)
    is_ours = digits.isascii() and digits.isdigit() and name.partition("/")[2].startswith(numbered(int(digits)))
    return int(digits) if is_ours else None


def data_name(point: int, rest: str) -> str:
    return f"{DATA}/{numbered(point)}-{rest}"


class SavedFile(msgspec.Struct, array_like=True, frozen=True):
    """A keyfile, segment or file of a load. It is known by its stamp, whatever its name has become.

    Its index lists its ranges by tenant. `index_head` is the size of that pack's head, or 0 if the file's trailer is
    damaged and so there is none.
    """

    stamp: int
    size: int
    point: int
    index_head: int = 0
    stored: int = 0  # The size of all its objects.
    # Each table key, or none for the trailer, with what is wrong there.
    damage: tuple[tuple[bytes, str], ...] = ()

    @property
    def version(self) -> int:
        """What a standby knows it by. It differs for a damaged copy, which a sound one must then replace."""
        return self.stamp ^ bool(self.damage)

    @property
    def pieces(self) -> range:
        return range(-(-self.size // PIECE_SIZE))

    def piece_name(self, piece: int) -> str:
        return data_name(self.point, f"{self.stamp:016x}.{piece}")

    def piece_head(self, piece: int) -> int:
        return head_size_for(-(-min(PIECE_SIZE, self.size - piece * PIECE_SIZE) // CHUNK_SIZE))

    @property
    def index_name(self) -> str:
        return data_name(self.point, f"{self.stamp:016x}.index")

    def object_names(self) -> list[str]:
        return [*map(self.piece_name, self.pieces), *[self.index_name] * bool(self.index_head)]


class LogPiece(msgspec.Struct, array_like=True, frozen=True):
    """A log's frames from the end of the piece before. The last one's checksum vouches for all that precede it."""

    end: int
    checksum: int
    point: int
    head: int = 0
    stored: int = 0

    def name(self, start: int) -> str:
        return data_name(self.point, f"{self.checksum:016x}.{start}.frames")


class SavedLog(msgspec.Struct, array_like=True, frozen=True):
    """`origin` is the point that first had it. `loose` counts the last pieces, which may yet be sent again as one."""

    header: bytes
    origin: int
    last_frame: int = 0
    loose: int = 0
    damage: tuple[tuple[bytes, str], ...] = ()
    pieces: tuple[LogPiece, ...] = ()

    @property
    def number(self) -> int:
        return int(HEADER.unpack_from(self.header)[4])

    @property
    def salt(self) -> int:
        return int(HEADER.unpack_from(self.header)[7])

    @property
    def end(self) -> int:
        return self.pieces[-1].end if self.pieces else HEADER_SIZE

    def spans(self) -> Iterator[tuple[int, LogPiece]]:
        """Each piece, after the offset at which it starts."""
        return zip((HEADER_SIZE, *(piece.end for piece in self.pieces)), self.pieces, strict=False)


class SavedPart(msgspec.Struct, array_like=True, frozen=True):
    """A plain store, or the router or one shard of a sharded one. `files` are by name, and `logs` oldest first.

    `replica` tells which of a cluster's copies of the shard it is from.
    """

    manifest: bytes
    rows: dict[bytes, bytes] | None  # Those of Table.meta, if a file's trailer is damaged and so cannot give them.
    files: dict[str, SavedFile]
    logs: tuple[SavedLog, ...]
    replica: bytes = b""

    def read_manifest(self) -> Manifest:
        return Manifest(self.manifest, "a saved list of files")


class Needed(NamedTuple):
    """Objects that together hold `what`, and take `stored` bytes."""

    names: list[str]
    stored: int
    what: str


class Contents(msgspec.Struct, array_like=True, frozen=True):
    """`parts` are by the names of their folders. `shard_map` has a ShardMap's fields, or none for a plain store.

    A cluster has no router, and its shards are as its nodes keep them. shards/adopting.py makes a store of those.
    """

    parts: dict[str, SavedPart]
    shard_map: tuple[int | None, ...] = ()
    is_cluster: bool = False

    @property
    def top_part(self) -> str:
        """The one whose Table.meta makes the folder a store."""
        return min(self.parts) if self.is_cluster else ROUTER if self.shard_map else ""

    def needed(self) -> Iterator[Needed]:
        for folder, part in self.parts.items():
            inside = f"{folder}/" if folder else ""
            for name, file in part.files.items():
                yield Needed(file.object_names(), file.stored, inside + name)
            for log in part.logs:
                what = inside + file_name(log.number, LOG)
                yield from (Needed([piece.name(start)], piece.stored, what) for start, piece in log.spans())


class PointHead(msgspec.Struct, array_like=True, frozen=True):
    """A point's own object. Its contents are `patch`, a zstd frame whose dictionary is those of an earlier point.

    That `base` is an object of its own, and `patched` is the size of all the patches that have been made on it.
    """

    location: bytes  # Random, and the same in all the points of a location.
    store: bytes  # The identity of the store that saved it.
    folder: int  # The inode of that store's folder, which a copy that was made by hand does not share.
    number: int
    time: int  # In microseconds, by the saver's clock.
    rising_since: int  # The number of the point from which on the times have not gone back.
    sent: int  # Less the size of this object.
    problems: list[Problem]
    base: str
    base_size: int
    patched: int
    patch: bytes


class StoredPoint(NamedTuple):
    head: PointHead
    size: int

    def shown(self) -> BackupPoint:
        head = self.head
        return BackupPoint(head.number, EPOCH + head.time * MICROSECOND, head.sent + self.size, head.problems)
