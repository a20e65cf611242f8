"""Spacing out a tenant's flood of calls.

The event loop serves connections in turn, so a tenant with a hundred would get a hundred turns to another's one. While
another tenant is calling, the calls of a flood are therefore started one by one, with time left free between them.
"""

import asyncio
from collections.abc import Hashable
from time import monotonic

from keyrange.caches import remember
from keyrange.service import bounds
from keyrange.service.traffic.turns import Turns

# The most of a worker's time that one caller then gets, and how many seconds it may run ahead of that.
SHARE, BURST_SECONDS = 0.33, 0.03
# A tenant counts as calling for this many seconds after the start of a call.
CALLING_SECONDS = 2.0
# What the server and the middleware spend on a call, which is not measured; and the most that one call counts for.
OVERHEAD_SECONDS, DEAREST_SECONDS = 0.0002, 0.005
# The part of a caller's usual cost that its latest call decides.
RECENCY = 0.1
# The pause between two pieces of a large body or reply. The event loop has no shorter one.
PIECE_PAUSE_SECONDS = 0.001
# Even alone, a caller starts only so many calls in one round of the event loop. The loop accepts one connection a
# round, so long rounds would keep out the very callers that it is to make room for.
STARTS_AT_ONCE = 8
REMEMBERED = 16384


class Flow:
    """One caller's calls: how many are open, what one usually costs, and when the next is due."""

    def __init__(self, pacing: "Pacing") -> None:
        self._pacing, self._cost, self._due = pacing, 0.0, 0.0
        self.open_calls = self.waiting_calls = 0
        self._starts = Turns(2 * STARTS_AT_ONCE, STARTS_AT_ONCE)

    def note_cost(self, seconds: float) -> None:
        self._cost += (min(seconds, DEAREST_SECONDS) - self._cost) * RECENCY

    def delay(self) -> float:
        """The seconds for which a call that has just come must wait."""
        if not self._pacing.is_another_calling(self):
            return 0.0
        now = monotonic()
        start = min(max(self._due, now - BURST_SECONDS), now + bounds.TURN_SECONDS)
        self._due = start + (OVERHEAD_SECONDS + self._cost) / SHARE
        return start - now

    async def wait_to_start(self) -> None:
        self.waiting_calls += 1
        try:
            if (delay := self.delay()) > 0:
                await asyncio.sleep(delay)
            await self._starts.take(self)
            asyncio.get_running_loop().call_soon(self._starts.give_back, self)
        finally:
            self.waiting_calls -= 1

    async def between_pieces(self) -> None:
        """A socket that is ready never makes a call wait, so without this a large transfer would let no other run."""
        await asyncio.sleep(PIECE_PAUSE_SECONDS if self._pacing.is_another_calling(self) else 0)


class Pacing:
    def __init__(self) -> None:
        self._flows: dict[Hashable, Flow] = {}
        # The tenant that called last and when, and when any other one did.
        self._latest: Flow | None = None
        self._latest_at = self._other_at = -CALLING_SECONDS

    def note_call(self, caller: Hashable, *, is_tenant: bool) -> Flow:
        """Calls without a key make nobody else wait."""
        flow = self._flows.get(caller) or remember(self._flows, caller, Flow(self), REMEMBERED)
        if is_tenant:
            self._latest, self._latest_at, self._other_at = flow, monotonic(), self._last_call_but(flow)
        return flow

    def is_another_calling(self, flow: Flow) -> bool:
        return monotonic() - self._last_call_but(flow) <= CALLING_SECONDS

    def _last_call_but(self, flow: Flow) -> float:
        return self._other_at if flow is self._latest else self._latest_at
