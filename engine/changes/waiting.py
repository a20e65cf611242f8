"""Sleeping until one of some tenants is written to, by any process.

One native thread looks at the control pages for all of a process's waiters. So writers do nothing for them, a read-only
opening can wait too, and a thousand waiters cost no more than one.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from keyrange.host.guards import GuardStack, holding
from keyrange.host.watch import resume_watching
from keyrange.log.control import Control
from keyrange.log.watches import watch_tenant

# A waiter looks by itself this often, in seconds. That is how it finds a store closed, or a first writer come.
LONGEST_SLEEP = 0.25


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


def sleep(tenants: Sequence[Seen], seconds: float) -> None:
    """It may end early. Signal handlers run meanwhile, and under gevent other greenlets."""

    def wake() -> None:
        with suppress(RuntimeError):  # It has been woken already.
            bell.release()

    (bell := threading.Lock()).acquire()
    with _watching(tenants, wake):
        bell.acquire(timeout=min(seconds, LONGEST_SLEEP))


async def sleep_async(tenants: Sequence[Seen], seconds: float) -> None:
    # Whoever awaits this has imported it already.
    import asyncio

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(bell.set)

    loop, bell = asyncio.get_running_loop(), asyncio.Event()
    timer = loop.call_later(min(seconds, LONGEST_SLEEP), bell.set)
    try:
        with _watching(tenants, wake):
            await bell.wait()
    finally:
        timer.cancel()
