"""Downloading files and logs, several pieces at a time. Each is checked before any of it is written."""

import errno
import os
from collections import Counter
from collections.abc import Callable
from functools import partial

from keyrange.backups.frames import in_log_order
from keyrange.backups.location.contract import Location
from keyrange.backups.location.transfers import at_once
from keyrange.backups.packs import read_pack
from keyrange.backups.point import PIECE_SIZE, LogPiece, SavedFile, SavedLog
from keyrange.compaction.compactor import Progress
from keyrange.errors import StorageError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.meta.names import FETCHING

# A file on its way: its folder, its name while it arrives, and the name that it gets once it is durable, if any.
Target = tuple[Folder, str, str | None]


class Fetcher:
    """Downloads are gathered by `add_file` and `add_log`, and then made by `run`."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._planned: list[tuple[Callable[[], None], int, Target]] = []

    def add_file(self, file: SavedFile, folder: Folder, name: str) -> None:
        """The file appears under `name` once it is whole and durable, so a later try need not fetch it again."""
        target = _new_target(folder, name)
        for piece in file.pieces:
            size = min(PIECE_SIZE, file.size - piece * PIECE_SIZE)
            self._planned.append((partial(self._fetch_piece, file, piece, target), size, target))
        if not file.pieces:
            _finish(target)

    def add_log(self, log: SavedLog, start: int, folder: Folder) -> str:
        """Returns the name of a file that will have the log's frames from `start` on, at their own offsets."""
        target = _new_target(folder, None)
        for first, piece in log.spans():
            if piece.end > start:
                self._planned.append((partial(self._fetch_frames, first, piece, target), piece.end - first, target))
        return target[1]

    def run(self, progress: Progress | None) -> None:
        done, total = 0, sum(size for _, size, _ in self._planned)
        self._require_room()
        left = Counter(target for _, _, target in self._planned)
        for index, _ in at_once((call for call, _, _ in self._planned), self._location.streams):
            _, size, target = self._planned[index]
            done, left[target] = done + size, left[target] - 1
            if not left[target]:
                _finish(target)
            if progress is not None:
                progress(done, total)

    def _require_room(self) -> None:
        """Otherwise a standby would fill its disk at every try, and download all that fits in vain."""
        needed, folders = Counter[int](), dict[int, Folder]()
        for _, size, (folder, _, _) in self._planned:
            needed[disk := folder.identity[0]] += size
            folders[disk] = folder
        for disk, folder in folders.items():
            with storage_errors(), folder.directory.borrowed() as fd:
                status = os.fstatvfs(fd)
            if needed[disk] > (free := status.f_bavail * status.f_frsize):
                message = f"the point needs {needed[disk]:,} more bytes, and the disk has {free:,}"
                raise StorageError(errno.ENOSPC, message, folder.path)

    def _fetch_piece(self, file: SavedFile, piece: int, target: Target) -> None:
        _write(target, b"".join(read_pack(self._location, file.piece_name(piece))), piece * PIECE_SIZE)

    def _fetch_frames(self, start: int, piece: LogPiece, target: Target) -> None:
        _write(target, memoryview(in_log_order(read_pack(self._location, piece.name(start)), start, piece.end)), start)


def _new_target(folder: Folder, name: str | None) -> Target:
    # A download of a try that has failed may still be under way, so no name is used twice.
    folder.create(draft := os.urandom(8).hex() + FETCHING).close()
    return folder, draft, name


def _write(target: Target, data: bytes | memoryview, offset: int) -> None:
    with Closing(target[0].open(target[1], os.O_RDWR)) as file:
        file.write(data, offset)


def _finish(target: Target) -> None:
    folder, draft, name = target
    if name is not None:
        with Closing(folder.open(draft, os.O_RDWR)) as file:
            file.sync()
        folder.rename(draft, name)
