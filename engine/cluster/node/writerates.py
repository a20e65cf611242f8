"""The buckets of `writes_per_second`. They decide a write's outcome, so they are the same on every replica.

They run down by the stream's clock, and are kept in the replica's store, and so in its checkpoints.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from keyrange.cluster.protocol import MILLION
from keyrange.meta.names import SYSTEM
from keyrange.tables.live import LiveScope
from keyrange.tenancy.rates import wait_for_room

# The hidden table, of no tenant, that has a Charge by the name of each bucket.
BUCKETS = SYSTEM + b"buckets"
# A bucket that owes nothing is the same as none, so each replica may delete those when it likes.
SWEEP_SECONDS = 60
# Debts are whole nanoseconds. Only some replicas charge a write, give that back and charge it again, or charge one that
# is then given up, and floats would leave a rounding error on those. The longest debt, of 146 years, still fits a row.
BILLION, LONGEST_DEBT = 1000 * MILLION, 1 << 62


class Charge(NamedTuple):
    """The last message that a bucket was charged for, its time, and the work owed before and after it.

    It is stored before the write is. An attempt that follows a crash starts from `before`, and so comes to the same.
    """

    sequence: int = 0
    clock: int = 0
    before: int = 0
    after: int = 0

    def owed_at(self, clock: int) -> int:
        return max(0, self.after - 1000 * max(0, clock - self.clock))


class WriteRates:
    def __init__(self, own: LiveScope) -> None:
        self._table = own.table(BUCKETS, "bytes", "msgpack", True)
        # The thread that is applying a message, and that message's sequence and time.
        self._thread: int | None = None
        self._sequence = self._clock = self._sweep_due = 0
        # By bucket, what this attempt has been granted.
        self._granted: dict[bytes, int] = {}

    @contextmanager
    def charging(self, sequence: int, clock: int) -> Iterator[None]:
        """For one attempt at a message."""
        if clock > self._sweep_due:
            self._sweep_due = clock + SWEEP_SECONDS * MILLION
            if settled := [name for name, last in self._charges() if not last.owed_at(clock)]:
                self._table.delete_many(settled)
        self._thread, self._sequence, self._clock, self._granted = threading.get_ident(), sequence, clock, {}
        try:
            yield
        finally:
            self._thread = None

    def take(self, name: bytes, seconds: float) -> float:
        # What a replica writes by itself, in its upkeep, is not the tenant's doing and differs between replicas.
        if threading.get_ident() != self._thread:
            return 0.0
        last, granted = Charge(*self._table.get(name, ())), self._granted.get(name, 0)
        before = last.before if last.sequence == self._sequence else last.owed_at(self._clock)
        if wait := wait_for_room((before + granted) / BILLION, seconds):
            return wait
        granted = self._granted[name] = granted + max(-LONGEST_DEBT, min(int(seconds * BILLION), LONGEST_DEBT))
        self._table.put(name, list(Charge(self._sequence, self._clock, before, before + granted)))
        return 0.0

    def cancel(self, sequence: int) -> None:
        """Undoes the charges for a message that was given up, and that some replicas have therefore never tried."""
        for name, last in self._charges():
            if last.sequence == sequence:
                self._table.put(name, list(last._replace(after=last.before)))

    def _charges(self) -> list[tuple[bytes, Charge]]:
        return [(name, Charge(*row)) for name, row in self._table.scan()]
