"""Which tenants' calls have been too long for the worker, and so go straight to a helper.

Sizes and timeouts foresee most long calls. This catches the rest, and ends the cost of trying searches in vain.
"""

from collections.abc import Hashable
from time import monotonic

from keyrange.caches import remember

# A call overruns by what it takes beyond this many seconds of the processor.
BRIEF_SECONDS = 0.003
# One tenant's overruns on one route may take this share of a worker's time, and this many seconds in a burst.
SHARE, BURST_SECONDS = 0.002, 0.06
# However long a call was, the route is tried in the worker again after this many seconds.
LONGEST_BAN = 60.0
# Each call that proves brief in a helper makes up for this many seconds, so that a busy route soon recovers from a
# one-off, such as a cold start.
AMENDS_SECONDS = 0.00003
REMEMBERED = 16384


class Overruns:
    def __init__(self) -> None:
        # When each one's overruns will have been made up for.
        self._settled_at: dict[Hashable, float] = {}

    def is_over(self, subject: Hashable) -> bool:
        settled_at = self._settled_at.get(subject)
        return settled_at is not None and (settled_at - monotonic()) * SHARE > BURST_SECONDS

    def note_elsewhere(self, subject: Hashable, seconds: float) -> None:
        """For a call that has run outside the worker."""
        if seconds <= BRIEF_SECONDS and subject in self._settled_at:
            self._settled_at[subject] -= AMENDS_SECONDS / SHARE

    def note(self, subject: Hashable, seconds: float) -> None:
        if seconds > BRIEF_SECONDS:
            now = monotonic()
            settled_at = max(now, self._settled_at.pop(subject, now)) + (seconds - BRIEF_SECONDS) / SHARE
            remember(self._settled_at, subject, min(settled_at, now + BURST_SECONDS / SHARE + LONGEST_BAN), REMEMBERED)
