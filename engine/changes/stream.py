"""One history table at one moment.

Its first row is always a stub, which has a time and no changes: the row that it was made with, or what is left of the
last that was trimmed. So a place is good exactly if its row is still there.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.changes.cursors import StreamPlace
from keyrange.errors import NotFoundError
from keyrange.layers.scan import last_key, scan_rows
from keyrange.meta.names import HISTORY, tenant_name
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.tables.finishing.history import STAMP_SIZE, TIME_SIZE
from keyrange.tables.snapshot import SnapshotScope


class HistoryRow(NamedTuple):
    stamp: int
    stored: bytes

    @property
    def time(self) -> int:
        """By its writer's clock."""
        return int.from_bytes(self.stored[:TIME_SIZE], "little")

    @property
    def is_stub(self) -> bool:
        return len(self.stored) <= TIME_SIZE


def lost_place(prefix: bytes) -> NotFoundError:
    return NotFoundError(
        f"the history of tenant {tenant_name(prefix)!r} does not have this cursor: the changes after it have been "
        "deleted or lost, or it is from another history; start again from a snapshot and its cursor"
    )


class Stream:
    def __init__(self, now: SnapshotScope, identity: Identity, seconds: float) -> None:
        """`seconds` is how long its changes are kept."""
        self.now, self.identity, self._rows = now, identity, now.layer(now.prefix + HISTORY, identity.id)
        # Changes from before this time count as deleted, whether or not they have been trimmed yet.
        self.cutoff = now.clock - int(min(seconds * 1e6, now.clock))

    def rows_from(self, stamp: int) -> Iterator[HistoryRow]:
        return (
            HistoryRow(int.from_bytes(key), stored) for key, stored in scan_rows(self._rows, stamp.to_bytes(STAMP_SIZE))
        )

    def place_after(self, row: HistoryRow, done: int = 0) -> StreamPlace:
        return StreamPlace(self.identity.id >> MOVE_BITS | 1 << 63, row.stamp, row.time & 0xFFFFFFFF, done)

    def first_row(self) -> HistoryRow:
        return next(self.rows_from(0), HistoryRow(0, b""))

    def last_row(self) -> HistoryRow:
        return next(self.rows_from(int.from_bytes(last_key(self._rows) or b"")), HistoryRow(0, b""))

    def last_outdated(self) -> HistoryRow:
        """The last row from before the cutoff, or else the stub."""
        first = self.first_row()
        second = next(self.rows_from(first.stamp + 1), None)
        if second is None or second.time >= self.cutoff:
            return first
        stamps = range(second.stamp, self.last_row().stamp + 1)
        outdated = bisect_left(stamps, self.cutoff, key=lambda stamp: next(self.rows_from(stamp)).time)
        return next(self.rows_from(stamps[outdated - 1]))

    def rows_after(self, place: StreamPlace, *, from_oldest: bool = False) -> Iterator[HistoryRow]:
        """Those with changes that `place` has not passed. It raises if any are missing.

        `from_oldest` says that the place has just come from `last_outdated`.
        """
        rows = self.rows_from(place.stamp)
        own = next(rows, None)
        if own is None or self.place_after(own, place.done) != place:
            raise lost_place(self.now.prefix)
        if (first := own if place.done else next(rows, None)) is not None:
            if first.is_stub or (first.time < self.cutoff and not from_oldest):
                raise lost_place(self.now.prefix)
            yield first
            yield from rows


def stream_in(now: SnapshotScope, seconds: float) -> Stream | None:
    identity = now.identity(now.prefix + HISTORY)
    return None if identity is None else Stream(now, identity, seconds)
