"""What the MARKs for digests say, and when a replica publishes one."""

from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from keyrange.cluster.members.digests import DIGEST_VERSION

# A slice has at most about this many tenants, so that its snapshots are quickly taken and its digests fit a message.
SLICE_TENANTS = 128
# Seconds before the first holder publishes a mark: after it has started, and after the shard has changed. Each later
# holder waits the third number longer, and so publishes only if those before it have not.
AFTER_START, AFTER_CHANGE, NEXT_HOLDER = 1, 6, 1
IDLE_SECONDS = 24 * 3600
# After a digest, a shard rests for this many times the processor's time that it took.
REST_FACTOR = 50


class TenantSlice(NamedTuple):
    """One of `total` parts into which a shard's tenants fall, by their hashes."""

    number: int = 0
    total: int = 1

    def holds(self, prefix: bytes) -> bool:
        return xxh3_64_intdigest(prefix) % self.total == self.number

    def encode(self) -> bytes:
        return bytes(msgpack.packb([DIGEST_VERSION, *self]))

    @classmethod
    def decode(cls, data: bytes) -> "TenantSlice | None":
        """None for a mark that asks for something else."""
        try:
            version, number, total = msgpack.unpackb(data)
        except (ValueError, TypeError):
            return None
        is_ours = version == DIGEST_VERSION and type(number) is type(total) is int and 0 <= number < total
        return cls(number, total) if is_ours else None


def slices_for(tenants: int) -> int:
    """A power of two, so that it seldom changes."""
    return 1 << (max(0, tenants - 1) // SLICE_TENANTS).bit_length()


class MarkSchedule:
    """One replica's account of the slices that have been digested since it started, or the shard last changed.

    Times are monotonic seconds.
    """

    def __init__(self, applied: int, now: float) -> None:
        self._sequence, self._last, self._covered = applied, TenantSlice(), set[int]()
        self._marked_at, self._rested_at = now, now
        # When the next mark is due, if that has been decided.
        self._due_at: float | None = now + AFTER_START
        # A replica that has begun to go through the slices goes on without waiting for the holders before it.
        self._is_leading = False

    def note_mark(self, sequence: int, part: TenantSlice | None, now: float) -> None:
        """`part` is None if the mark led to no digest here."""
        has_changed = sequence != self._sequence + 1
        if has_changed or (part is not None and part.total != self._last.total):
            self._covered.clear()
        self._sequence = sequence
        if part is not None:
            self._covered.add(part.number)
            self._last, self._marked_at = part, now
            self._due_at = None if len(self._covered) == part.total else now
            self._is_leading &= self._due_at is not None and not has_changed

    def note_cost(self, seconds: float, now: float) -> None:
        self._rested_at = now + REST_FACTOR * seconds

    def note_attempt(self, now: float) -> None:
        """This replica is about to publish a mark. If none arrives, it tries again later."""
        self._due_at, self._is_leading = now + AFTER_CHANGE, True

    def is_due(self, applied: int, rank: int, now: float) -> bool:
        """`rank` is this node's place among the shard's holders."""
        if self._due_at is None and (applied > self._sequence or not self._covered):
            self._due_at = now + AFTER_CHANGE
        elif self._due_at is None and now > self._marked_at + IDLE_SECONDS:
            self._covered.clear()
            self._due_at = now
        delay = 0 if self._is_leading else rank * NEXT_HOLDER
        return self._due_at is not None and now >= max(self._due_at, self._rested_at) + delay

    def next_slice(self, total: int) -> TenantSlice:
        """They take turns, so that a shard which never stops changing has all of them digested too."""
        numbers = [(self._last.number + step) % total for step in range(1, total + 1)]
        covered = self._covered if total == self._last.total else set()
        return TenantSlice(next((number for number in numbers if number not in covered), numbers[0]), total)
