"""One history table at one moment.

Its first row is always a stub, which has a time and no changes: the row that it was made with, or what is left of the
last that was trimmed. So a place is good exactly if its row is still there.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from keyrange.changes.cursors import StreamPlace
from keyrange.changes.rows import changes_from, head_from
from keyrange.errors import NotFoundError
from keyrange.layers.scan import last_key
from keyrange.meta.names import HISTORY, tenant_name
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.tables.snapshot import SnapshotScope

# A page has at most this many changes, and ends once they have this many bytes.
PAGE_CHANGES, PAGE_BYTES = 2048, 1 << 20
# A time or a stamp that is more than this many microseconds ahead is from before the clock was put back.
LONGEST_COMMIT = 60_000_000


class HistoryRow(NamedTuple):
    """`time` is by its writer's clock."""

    stamp: int
    time: int
    is_stub: bool


class StoredChange(NamedTuple):
    """`done` is its number in its row, or 0 for the last. `definition` is its collection's, and None for a table."""

    stamp: int
    time: int
    done: int
    code: int
    name: bytes
    kind: int
    key: bytes
    value: bytes
    definition: bytes | None


NO_ROW = HistoryRow(0, 0, True)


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
        self._history = identity.id >> MOVE_BITS | 1 << 63

    def row_from(self, stamp: int) -> HistoryRow | None:
        head = head_from(self._rows, stamp) if stamp >> 64 == 0 else None
        return None if head is None else HistoryRow(*head)

    def first_row(self) -> HistoryRow:
        return self.row_from(0) or NO_ROW

    def last_row(self) -> HistoryRow:
        return self.row_from(int.from_bytes(last_key(self._rows) or b"")) or NO_ROW

    def place_after(self, row: HistoryRow | StoredChange, done: int = 0) -> StreamPlace:
        return StreamPlace(self._history, row.stamp, row.time & 0xFFFFFFFF, done)

    def age_from(self, row: HistoryRow) -> int:
        """When the row counts as written. Its stamp never goes back, and so is better unless it is in the future."""
        return row.stamp if row.stamp <= self.now.clock + LONGEST_COMMIT else row.time

    def last_outdated(self) -> HistoryRow:
        """The last row from before the cutoff, or else the stub."""
        first, future = self.first_row(), self.now.clock + LONGEST_COMMIT
        last = self._last_such(first, lambda row: row.stamp < self.cutoff)
        if (following := self.row_from(last.stamp + 1)) is None or following.stamp <= future:
            return last
        # The clock has been put back. Rows that were written while it was ahead go with the first after them.
        later = self._last_such(last, lambda row: not self.cutoff <= row.time <= future)
        return later if later.time < self.cutoff else last

    def _last_such(self, start: HistoryRow, holds: Callable[[HistoryRow], bool]) -> HistoryRow:
        """The last of the rows after `start` that it holds for, which come before all others; or else `start`."""
        if (second := self.row_from(start.stamp + 1)) is None or not holds(second):
            return start
        stamps = range(second.stamp, self.last_row().stamp + 1)
        count = bisect_left(stamps, True, key=lambda stamp: not holds(self.row_from(stamp) or NO_ROW))
        return self.row_from(stamps[count - 1]) or start

    def page_after(self, place: StreamPlace, *, from_oldest: bool = False) -> tuple[list[StoredChange], bool]:
        """The next changes, and whether there may be more. It raises if any are missing.

        `from_oldest` says that the place has just come from `last_outdated`.
        """
        own = self.row_from(place.stamp)
        if own is None or self.place_after(own, place.done) != place:
            raise lost_place(self.now.prefix)
        if (first := own if place.done else self.row_from(own.stamp + 1)) is None:
            return [], False
        page, has_more = self._page(first.stamp, place.done)
        if not page or page[0].stamp != first.stamp or (self.age_from(first) < self.cutoff and not from_oldest):
            raise lost_place(self.now.prefix)
        return page, has_more

    def _page(self, stamp: int, skipped: int) -> tuple[list[StoredChange], bool]:
        changes, has_more = changes_from(self._rows, stamp, skipped, PAGE_CHANGES, PAGE_BYTES)
        return list(map(StoredChange._make, changes)), has_more

    def all_changes(self) -> Iterator[StoredChange]:
        page, has_more = self._page(0, 0)
        yield from page
        while has_more:
            page, has_more = self._page(page[-1].stamp + (not page[-1].done), page[-1].done)
            yield from page


def stream_in(now: SnapshotScope, seconds: float) -> Stream | None:
    identity = now.identity(now.prefix + HISTORY)
    return None if identity is None else Stream(now, identity, seconds)
