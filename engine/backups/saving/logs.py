"""Sending what one log has gained since the last point."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from keyrange.backups.frames import end_of_piece, grouped_frames
from keyrange.backups.packs import pack_by_tenant
from keyrange.backups.point import PIECE_SIZE, LogPiece, SavedLog
from keyrange.backups.saving.sender import Outlet
from keyrange.errors import CorruptionError
from keyrange.keyfile.envelope import CHECKSUM
from keyrange.log.logreader import HEADER_SIZE, LogReader
from keyrange.maintenance.verify import frame_damage

# Once a log has MANY_PIECES, each further RUN of them is sent again as one, if they have less than a page on average.
# Otherwise a save every second would cut a slow store's log into so many that a restore took hours.
MANY_PIECES, RUN, SMALL_PIECE = 512, 64, 4096


def header_of(log: LogReader) -> bytes:
    return bytes(memoryview(log.mapping)[:HEADER_SIZE])


def _checksum_at(log: LogReader, frame: int) -> int:
    return int(CHECKSUM.unpack_from(log.mapping, frame)[0])


def continues(log: LogReader, end: int, saved: SavedLog) -> bool:
    """Whether the log, up to `end`, starts with all that has been saved of it."""
    if header_of(log) != saved.header or end < saved.end:
        return False
    return not saved.pieces or _checksum_at(log, saved.last_frame) == saved.pieces[-1].checksum


class LogUpload:
    """`earlier` is what the last point has of the log. Its pieces are sent again unless their objects are `usable`."""

    def __init__(
        self, sender: Outlet, log: LogReader, end: int, earlier: SavedLog | None, usable: Callable[[str], bool]
    ) -> None:
        self._sender, self._log = sender, log
        saved = earlier or SavedLog(header_of(log), sender.point)
        self._pieces, self._damage = list(saved.pieces), set(saved.damage)
        unsent = {index for index, (start, piece) in enumerate(saved.spans()) if not usable(piece.name(start))}
        start, last_frame, loose = saved.end, saved.last_frame, saved.loose
        while start < end:
            start, last_frame = end_of_piece(log, start, end, PIECE_SIZE)
            self._pieces.append(LogPiece(start, _checksum_at(log, last_frame), sender.point))
            if (loose := loose + 1) == RUN:
                if len(self._pieces) - RUN >= MANY_PIECES and self._can_join(
                    self._start_of(len(self._pieces) - RUN), start
                ):
                    del self._pieces[-RUN:-1]
                loose = 0
            unsent.add(len(self._pieces) - 1)
        self._saved = replace(saved, last_frame=last_frame, loose=loose)
        for index in sorted(each for each in unsent if each < len(self._pieces)):
            sender.plan(partial(self._send_piece, index), self._pieces[index].end - self._start_of(index))

    def saved(self) -> SavedLog:
        """Once the sender has run."""
        return replace(self._saved, pieces=tuple(self._pieces), damage=tuple(sorted(self._damage)))

    def _start_of(self, index: int) -> int:
        return self._pieces[index - 1].end if index else HEADER_SIZE

    def _can_join(self, start: int, end: int) -> bool:
        """Not if the store's own frames have been damaged since, or they would take the place of sound ones."""
        with suppress(CorruptionError):
            return end - start <= RUN * SMALL_PIECE and not grouped_frames(self._log, start, end)[1]
        return False

    def _send_piece(self, index: int) -> None:
        start, piece = self._start_of(index), replace(self._pieces[index], point=self._sender.point)
        groups, unsound = grouped_frames(self._log, start, piece.end)
        for offset in unsound:
            key, message = frame_damage(self._log, offset, piece.end)
            self._damage.add((key or b"", message))
        data, head = pack_by_tenant(name := piece.name(start), groups)
        self._pieces[index] = replace(piece, head=head, stored=self._sender.send(name, data))
