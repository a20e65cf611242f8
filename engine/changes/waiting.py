"""Sleeping until one of some tenants is written to, by any process.

One native thread looks at the control pages for all of a process's waiters. So writers do nothing for them, a read-only
opening can wait too, and a waiter costs next to nothing.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from keyrange.host.guards import GuardStack, holding
from keyrange.host.watch import resume_watching
from keyrange.log.control import Control
from keyrange.log.watches import watch_tenant

# A waiter asks this often, in seconds, whether the store has been closed, or has got its first writer.
LONGEST_SLEEP = 0.5


class Seen(NamedTuple):
    """The position up to which a tenant has been read."""

    control: Control
    tag: int
    position: int


@holding
def _watching(tenants: Sequence[Seen], wake: Callable[[], object]) -> Iterator[None]:
    resume_watching()
    with GuardStack() as watches:
        for each in tenants:
            watches.callback(watch_tenant(*each, wake).close)
        yield


def _naps(tenants: Sequence[Seen], seconds: float) -> Iterator[float]:
    """Cuts a sleep into pieces, and ends it early if a control page is out of date."""
    deadline = monotonic() + seconds
    while (left := deadline - monotonic()) > 0 and not any(each.control.moved for each in tenants):
        yield min(left, LONGEST_SLEEP)


def sleep(tenants: Sequence[Seen], seconds: float) -> None:
    """It may end early. Signal handlers run meanwhile, and under gevent other greenlets."""

    def wake() -> None:
        with suppress(RuntimeError):  # It has been woken already.
            bell.release()

    (bell := threading.Lock()).acquire()
    with _watching(tenants, wake):
        for nap in _naps(tenants, seconds):
            if bell.acquire(timeout=nap):
                return


async def sleep_async(tenants: Sequence[Seen], seconds: float) -> None:
    """It always lets other tasks run."""
    # Whoever awaits this has imported it already.
    import asyncio

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(bell.set)

    def nap() -> None:
        if (length := next(naps, None)) is None:
            bell.set()
        else:
            timers[0] = loop.call_later(length, nap)

    loop, bell, naps = asyncio.get_running_loop(), asyncio.Event(), _naps(tenants, seconds)
    timers = [loop.call_soon(nap)]
    try:
        with _watching(tenants, wake):
            await bell.wait()
    finally:
        timers[0].cancel()
