"""What a replica stores of its stream's messages, in one hidden table of no tenant. docs/format.md has the rows."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from keyrange.cluster.protocol import MILLION, Message, Reply
from keyrange.meta.names import APPLIED
from keyrange.tables.live import LiveScope

# The key of the StreamProgress; and how the keys of remembered writes, and of outcomes, start.
PROGRESS, WRITE, OUTCOME = b"", b"w", b"o"
# A write without a deadline is from a client of version 0.1.0. Its id is remembered for this many seconds.
UNDATED_SECONDS = 3600
# An outcome is kept for longer than any client waits. That goes by this machine's clock, since a replica that catches
# up passes hours of the stream's time at once.
OUTCOME_SECONDS, TIDYING_SECONDS = 150, 15
OUTCOME_PART = 1 << 20


class StreamProgress(NamedTuple):
    """The last message that was begun, and the shard's time. `attempts` at it may have run out of memory.

    Its `timestamp`, which is 0 if unknown, tells it from another that a stream has under the same sequence.
    """

    sequence: int = 0
    finished: bool = True
    clock: int = 0
    attempts: int = 1
    timestamp: int = 0


def remembered_until(end: Message) -> int:
    return end.deadline or end.began + UNDATED_SECONDS * MILLION


def _write_key(end: Message) -> bytes:
    return WRITE + remembered_until(end).to_bytes(8) + end.write


def _outcome_key(sequence: int) -> bytes:
    return OUTCOME + sequence.to_bytes(8)


class StreamNotes:
    """One thread writes them, and any may read."""

    def __init__(self, own: LiveScope) -> None:
        self._own, self._table = own, own.table(APPLIED, "bytes", "msgpack", True)
        # Monotonic times, each with the sequence that had been applied by then.
        self._milestones = deque([(time.monotonic(), self.progress().sequence)])

    def progress(self) -> StreamProgress:
        return StreamProgress(*self._table.get(PROGRESS, ()))

    def note(self, progress: StreamProgress) -> None:
        self._table.put(PROGRESS, list(progress))

    def finish(self, progress: StreamProgress, end: Message | None, outcome: Reply | int | None) -> None:
        """StreamNotes all in one batch. `end` is to be remembered. `outcome` may be the sequence of an earlier copy."""
        rows: list[tuple[bytes, Any]] = [(PROGRESS, list(progress))]
        key = _outcome_key(progress.sequence)
        if end is not None:
            rows.append((_write_key(end), progress.sequence))
        if isinstance(outcome, int):
            rows.append((key, outcome))
        elif outcome is not None:
            data, starts = outcome.data, range(OUTCOME_PART, len(outcome.data), OUTCOME_PART)
            rows.append((key, [outcome.status, data[:OUTCOME_PART], bool(starts)]))
            rows += [(key + start.to_bytes(4), data[start : start + OUTCOME_PART]) for start in starts]
        self._table.put_many(rows)

    def earlier_copy(self, end: Message) -> int | None:
        """The sequence under which this write was applied. It may be forgotten once `remembered_until` has passed."""
        sequence: int | None = self._table.get(_write_key(end))
        return sequence

    def outcome(self, sequence: int) -> tuple[int, Iterator[bytes]] | None:
        """The status of a write, and the data of its result."""
        row = self._table.get(key := _outcome_key(sequence))
        if row is None or isinstance(row, int):
            return None if row is None else self.outcome(row)
        status, first, has_more = row
        if not has_more:
            return status, iter([first])
        # In a snapshot, since a slow client may still be fetching it when it is forgotten.
        table = self._own.snapshot().find(self._own.prefix + APPLIED)
        if table is None or key not in table:
            return None
        return status, chain([first], (part for _, part in table.scan(key + b"\0", _outcome_key(sequence + 1))))

    def tidy(self, applied: int, clock: int) -> None:
        """Forgets what nobody will ask for. It may be called at any rate."""
        now, milestones = time.monotonic(), self._milestones
        if now < milestones[-1][0] + TIDYING_SECONDS:
            return
        milestones.append((now, applied))
        self._forget(WRITE, WRITE + clock.to_bytes(8))
        while milestones[0][0] < now - OUTCOME_SECONDS:
            self._forget(OUTCOME, _outcome_key(milestones.popleft()[1] + 1))

    def _forget(self, start: bytes, stop: bytes) -> None:
        if next(self._table.scan(start, stop, limit=1), None) is not None:
            self._table.delete_range(start, stop)
