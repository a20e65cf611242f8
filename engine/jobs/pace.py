"""How fast a job goes: nearly flat out in a quiet store, and leaving most of the time to others while they write."""

import sys
from collections.abc import Callable
from time import monotonic

from keyrange.compaction.policy import MAX_SEGMENTS
from keyrange.host.threads import rest
from keyrange.instance.engine import Engine

# The slow pace lasts this long after the last sign of another writer. No rest is longer than the second number.
BUSY_SECONDS, LONGEST_REST = 0.5, 1.0
# At the slow pace, a step lets go of the GIL after this many seconds of work, for the second number at least.
BREATH_AFTER, BREATH = 150e-6, 10e-6
# The records of a step beside a thread that keeps the GIL, when each system call costs a whole switch interval.
CROWDED_RECORDS = 2500


class Pace:
    """How many records a step takes, and how long the runner stands back for each second of its own processor time.

    Time spent waiting for the disk or the GIL counts as standing back: others could work meanwhile.
    """

    quiet = 500, 0.05
    busy = 100, 1.3

    def __init__(self) -> None:
        self._busy_until = self._breathed_at = 0.0
        self._left_at: dict[Engine, int] = {}
        # Whether getting the GIL back after the last breath took as long as it does from a thread that keeps it.
        self._is_crowded = False

    @property
    def now(self) -> tuple[int, float]:
        return self.busy if monotonic() < self._busy_until else self.quiet

    def begin_step(self) -> tuple[int, Callable[[], None] | None]:
        """How many records to take, and what to call between two of them."""
        pace, was_crowded, self._is_crowded = self.now, self._is_crowded, False
        if pace is self.quiet:
            return pace[0], None
        return CROWDED_RECORDS if was_crowded else pace[0], self._breathe

    def _breathe(self) -> None:
        """Lets in a writer of this process that is back from the disk. Python would make it wait for 5 ms."""
        if not self._is_crowded and (started := monotonic()) - self._breathed_at > BREATH_AFTER:
            rest(BREATH)
            self._breathed_at = monotonic()
            self._is_crowded = self._breathed_at - started >= sys.getswitchinterval()

    def pause_after(self, worked: float, passed: float) -> float:
        """The seconds to rest after a step that took `worked` of the processor and `passed` of the clock."""
        return min(LONGEST_REST, max(0.0, worked * self.now[1] - (passed - worked)))

    def before_commit(self, engine: Engine) -> None:
        """If the log has grown since the runner's last step, someone else is writing."""
        fileset, committed = engine.follower.now()
        # Too many files mean that merging has fallen behind, which also calls for the slow pace.
        deep = engine.settings.auto_compact and fileset.generation.manifest.depth > MAX_SEGMENTS
        if committed != self._left_at.get(engine, committed) or (deep and engine.upkeep.compactor.lanes_with_work()):
            self._busy_until = monotonic() + BUSY_SECONDS

    def after_commit(self, engine: Engine) -> None:
        self._left_at[engine] = engine.control.committed
