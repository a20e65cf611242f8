"""Whether what a transaction read still stands. The answer depends on the writes of its own tenants alone.

There are three ways to tell, cheapest first. The control page may show that the tenants have not been written to. The
frames since the snapshot can be checked against what was read. And if some of those are in logs that have been flushed
and deleted, what was read can be compared with the store as it is now.
"""

from keyrange.host.patience import Patience, Retries
from keyrange.instance.comparison import AsRead, Moment, compare_reads
from keyrange.instance.fileset import FileSet
from keyrange.instance.follower import Follower
from keyrange.log.batch import DIRECTORY_ID
from keyrange.log.logfiles import position, split_position
from keyrange.log.logreader import EVERYTHING, HEADER_SIZE
from keyrange.log.readset import ReadSet
from keyrange.meta.names import prefix_of

# How many rows are compared between two looks at the log.
ROWS_BETWEEN_LOOKS = 256


class Validation:
    """Checks `reads`, which were made in `fileset`. It can be asked again and again, and goes on where it left off."""

    def __init__(
        self, follower: Follower, patience: Patience, reads: ReadSet, fileset: FileSet, as_read: AsRead | None
    ) -> None:
        self._as_read = as_read
        self._follower, self._patience, self.reads, self._snapshot = follower, patience, reads, fileset
        self._logs = fileset.logs  # As of `reads.since`. Holding them keeps them readable after their flush.
        # Whether the last `passes` compared rows. It then says nothing of the positions before the one it compared.
        self.has_compared = False

    def passes(self) -> bool:
        """Whether no visible write has changed what was read. If so, `reads.since` moves past them all."""
        verdict, retries = self._check_frames(), None
        self.has_compared = verdict is None
        while verdict is None:
            retries = retries or Retries(self._patience, "checking what a transaction has read")
            retries.count()
            verdict = self._compare()
        return verdict

    def awaits_new_log(self) -> bool:
        """Whether the tenants may have frames to be checked in a log that readers have not been shown yet."""
        control = self._snapshot.control
        return control.committed >> 32 < control.tail >> 32 and not self.reads.tenants_are_quiet(control)

    def _check_frames(self) -> bool | None:
        """Whether no frame since the last check conflicts; None if some of them have gone."""
        reads = self.reads
        current, committed = self._follower.now()
        logs = {log.number: log.log for log in (*self._logs, *current.logs)}
        last, end = split_position(committed)
        while not reads.tenants_are_quiet(current.control) and (number := reads.since >> 32) <= last:
            if number not in logs or (number < last and number + 1 not in logs):
                return None
            if reads.conflicts(logs[number], end if number == last else logs[number + 1].previous_end):
                return False
            if number == last:
                break
            reads.since = position(number + 1, HEADER_SIZE)
        if committed >= reads.since:
            reads.since, self._logs = committed, current.logs
        return True

    def _prefix(self) -> bytes:
        """Of the one tenant that was read; empty for several."""
        prefixes = {prefix_of(start) for start, _ in self.reads.bounds().get(DIRECTORY_ID, ())}
        return prefixes.pop() if len(prefixes) == 1 else b""

    def _compare(self) -> bool | None:
        """As `_check_frames`, by comparing the snapshot with the store now."""
        current, committed, _pin = self._follower.pinned(self._prefix())
        self.reads.since, self._logs = committed, current.logs
        then = Moment(self._snapshot, self.reads.taken_at & EVERYTHING)
        now = Moment(current, committed & EVERYTHING)
        for count, same in enumerate(compare_reads(self.reads.bounds(), then, now, self._as_read)):
            if not same:
                return False
            # Without this, more logs would be gone by the end of a long comparison, and it would start over for ever.
            if count % ROWS_BETWEEN_LOOKS == 0 and not (verdict := self._check_frames()):
                return verdict
        return self._check_frames()
