"""Spacing out a tenant's flood of brief calls.

The event loop serves connections in turn, so a tenant with a hundred would get a hundred turns to another's one. While
another tenant is calling, the calls of a flood are therefore started one by one, with time left free between them.
"""

from collections.abc import Hashable
from time import monotonic

from keyrange.caches import remember

# The most of a worker's time that one caller then gets, and how many seconds it may run ahead of that.
SHARE, BURST_SECONDS = 0.33, 0.03
# A tenant counts as calling for this many seconds after the start of a call.
CALLING_SECONDS = 2.0
# What the server and the middleware spend on a call, which is not measured; and the most that one call counts for.
OVERHEAD_SECONDS, DEAREST_SECONDS = 0.0002, 0.005
# The part of a caller's usual cost that its latest call decides.
RECENCY = 0.1
REMEMBERED = 16384


class Flow:
    """One caller's calls: how many are open, what one usually costs, and when the next is due."""

    def __init__(self) -> None:
        self.open_calls, self.cost, self.due = 0, 0.0, 0.0

    def note_cost(self, seconds: float) -> None:
        self.cost += (min(seconds, DEAREST_SECONDS) - self.cost) * RECENCY


class Pacing:
    def __init__(self) -> None:
        self._flows: dict[Hashable, Flow] = {}
        # The tenant that called last and when, and when any other one did.
        self._latest: Flow | None = None
        self._latest_at = self._other_at = -CALLING_SECONDS

    def flow_of(self, caller: Hashable) -> Flow:
        return self._flows.get(caller) or remember(self._flows, caller, Flow(), REMEMBERED)

    def delay(self, flow: Flow, is_tenant: bool) -> float:
        """The seconds for which a call that has just come must wait. Calls without a key make nobody else wait."""
        now = monotonic()
        other_at = self._other_at if flow is self._latest else self._latest_at
        if is_tenant:
            self._latest, self._latest_at, self._other_at = flow, now, other_at
        if now - other_at > CALLING_SECONDS:
            return 0.0
        start = max(flow.due, now - BURST_SECONDS)
        flow.due = start + (OVERHEAD_SECONDS + flow.cost) / SHARE
        return start - now
