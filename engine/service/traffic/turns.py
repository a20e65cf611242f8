"""A bounded number of things at once, handed round among the tenants."""

import asyncio
import threading
import weakref
from collections import Counter, deque
from collections.abc import Awaitable, Hashable
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

from keyrange.service import bounds
from keyrange.service.replies import RefusedError

Result = TypeVar("Result")

# A shard's callers get a further turn only while they hold fewer than this many times the free ones. So one shard has
# at most three quarters of all, and a second three quarters of the rest.
SHARD_FACTOR = 3


class OnShard(NamedTuple):
    """A caller whose calls wait for one of a cluster's shards, and so keep their turns while that is stalled."""

    caller: Hashable
    shard: int


class Waiter:
    """A call that waits for a turn. A test client may run each call on an event loop of its own."""

    def __init__(self) -> None:
        self._loop, self.woken, self.has_turn = asyncio.get_running_loop(), asyncio.Event(), False
        self._thread = threading.get_ident()

    def grant(self) -> None:
        self.has_turn = True
        if self._thread == threading.get_ident():
            self.woken.set()
        else:
            self._loop.call_soon_threadsafe(self.woken.set)


class Turns:
    """At most `total` are out at once, and at most `each` with one caller.

    The last half is kept for callers that have none, so that it takes many busy ones to make a newcomer wait. The
    callers of one shard all stall together, so they leave some turns to those of other shards, and always the last.
    """

    def __init__(self, total: int, each: int) -> None:
        self._free, self._kept_back, self._each, self._lock = total, total // 2, each, threading.RLock()
        self._held: dict[Hashable, int] = {}
        self._held_on_shard = Counter[int]()
        # In the order in which callers were last served.
        self._waiting: dict[Hashable, deque[Waiter]] = {}

    def is_wanted_from(self, holder: Hashable) -> bool:
        """Whether a call is waiting that could go on if `holder` gave a turn back."""
        with self._lock:
            return holder in self._waiting or any(self._held.get(each, 0) < self._each for each in self._waiting)

    async def take(self, caller: Hashable) -> None:
        with self._lock:
            if caller not in self._waiting and self._has_room_for(caller):
                self._hand_to(caller)
                return
            self._waiting.setdefault(caller, deque()).append(waiter := Waiter())
        try:
            async with asyncio.timeout(bounds.TURN_SECONDS):
                await waiter.woken.wait()
        except BaseException as error:
            self._withdraw(caller, waiter)
            if isinstance(error, TimeoutError):
                message = f"this call has waited {bounds.TURN_SECONDS:g} s for its turn, and has changed nothing"
                raise RefusedError(503, "unavailable", message, {"retry-after": "1"}) from None
            raise

    def give_back(self, caller: Hashable) -> None:
        with self._lock:
            self._free += 1
            if isinstance(caller, OnShard):
                self._held_on_shard[caller.shard] -= 1
            if held := self._held.pop(caller) - 1:
                self._held[caller] = held
            if caller in self._waiting:
                self._waiting[caller] = self._waiting.pop(caller)
            if self._waiting:
                self._pass_on()

    def _has_room_for(self, caller: Hashable) -> bool:
        on_shard = self._held_on_shard[caller.shard] if isinstance(caller, OnShard) else 0
        if on_shard and (self._free == 1 or on_shard >= SHARD_FACTOR * self._free):
            return False
        held = self._held.get(caller, 0)
        return held < self._each and self._free > (self._kept_back if held else 0)

    def _hand_to(self, caller: Hashable) -> None:
        self._free -= 1
        if isinstance(caller, OnShard):
            self._held_on_shard[caller.shard] += 1
        self._held[caller] = self._held.get(caller, 0) + 1

    def _pass_on(self) -> None:
        while ready := list(filter(self._has_room_for, self._waiting)):
            caller = min(ready, key=lambda each: self._held.get(each, 0))
            queue = self._waiting.pop(caller)
            self._hand_to(caller)
            queue.popleft().grant()
            if queue:
                self._waiting[caller] = queue

    def _withdraw(self, caller: Hashable, waiter: Waiter) -> None:
        with self._lock:
            if waiter.has_turn:
                self.give_back(caller)
                return
            self._waiting[caller].remove(waiter)
            if not self._waiting[caller]:
                del self._waiting[caller]


class Turn:
    """One call's turn, for a `with` block that takes it if and when it needs it, and gives it back at its end."""

    def __init__(self, turns: Turns, caller: Hashable, shard: int | None = None) -> None:
        self._turns, self._caller, self._is_held = turns, caller if shard is None else OnShard(caller, shard), False

    def is_wanted(self) -> bool:
        return self._is_held and self._turns.is_wanted_from(self._caller)

    async def take(self) -> None:
        if not self._is_held:
            await self._turns.take(self._caller)
            self._is_held = True

    async def spend_on(self, work: Awaitable[Result] | Future[Result]) -> Result:
        """If the call is cancelled, as by a host's timeout, the work goes on, and keeps the turn until it ends.

        A thread's work may outlast the event loop, so it is the thread that then gives the turn back.
        """
        running = work if isinstance(work, Future) else asyncio.ensure_future(work)
        try:
            return await asyncio.shield(asyncio.wrap_future(running) if isinstance(running, Future) else running)
        except asyncio.CancelledError:
            self._is_held = False
            # It runs once: when the work ends, or when a task that was left in a closed loop is collected.
            give_back = weakref.finalize(running, self._turns.give_back, self._caller)
            give_back.atexit = False
            running.add_done_callback(lambda _: give_back())
            raise

    def __enter__(self) -> "Turn":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_held:
            self._turns.give_back(self._caller)
