"""Locks that everyday calls share, and that a reshard takes alone for a moment.

Tenants and spread collections are hashed into stripes with a lock each, so that a reshard holds up only one stripe at a
time.
"""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from time import monotonic

from xxhash import xxh32_intdigest

from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import LONGEST_PAUSE, Wait, reentered
from keyrange.host.threads import rest
from keyrange.keyfile import locks
from keyrange.keyfile.fs import Folder
from keyrange.meta.names import GATES

RESHARD = f"{GATES}/reshard"
TENANT_STRIPES, SPREAD_STRIPES = 32, 8
# How long `alone` blocks new calls while it waits for the gate, and how long it then lets them through.
DRAINING_SECONDS, GIVE_WAY_SECONDS = 0.05, 0.25


def tenant_stripe(prefix: bytes) -> int:
    return xxh32_intdigest(prefix) % TENANT_STRIPES


def spread_stripe(marker: bytes) -> int:
    return TENANT_STRIPES + xxh32_intdigest(marker) % SPREAD_STRIPES


def _gate_and_turnstile(stripe: int) -> tuple[str, str]:
    return f"{GATES}/gate-{stripe}", f"{GATES}/turnstile-{stripe}"


class Gates:
    """Each stripe has two lock files: a gate, which calls share, and a turnstile, which they pass on the way in.

    A reshard holds the turnstile while it waits for the gate, or overlapping calls would starve it.
    """

    def __init__(self, router: Folder) -> None:
        self._folder = router

    def make(self) -> None:
        """Creates all the lock files in advance, since a read-only store needs them and may create nothing."""
        self._folder.make_subfolder(GATES)
        with Closing(Folder(GATES, inside=self._folder)) as gates:
            present = {f"{GATES}/{name}" for name in gates.names()}
        stripes = range(TENANT_STRIPES + SPREAD_STRIPES)
        for name in {RESHARD, *(name for stripe in stripes for name in _gate_and_turnstile(stripe))} - present:
            self._folder.create_if_missing(name)

    @holding
    def shared(self, stripe: int) -> Iterator[None]:
        """Holds the gate shared.

        A thread that has it already skips the turnstile, or it would deadlock with a reshard.
        """
        gate, turnstile = _gate_and_turnstile(stripe)
        with GuardStack() as held:
            with nullcontext() if locks.is_held_here(self._folder, gate) else locks.shared(self._folder, turnstile):
                held.enter(locks.shared(self._folder, gate))
            yield

    @holding
    def alone(self, stripe: int) -> Iterator[None]:
        """Holds the gate exclusively. While a long call such as a load has it, this lets others through and retries.

        Signal handlers are put off, since one that used the stripe could not wait for its own thread.
        """
        gate, turnstile = _gate_and_turnstile(stripe)
        if locks.is_held_here(self._folder, gate):
            raise reentered(self._folder.path_of(gate))
        wait = Wait(self._folder.patience, self._folder.path_of(gate))
        while True:
            with Uninterrupted(), GuardStack() as held:
                held.enter(locks.exclusive(self._folder, turnstile, os.O_RDONLY))
                started = monotonic()
                while not (ours := held.enter(self._attempt(gate))) and monotonic() - started < DRAINING_SECONDS:
                    rest(0.0005)
                if ours:
                    yield
                    break
            wait.pause()
            rest(GIVE_WAY_SECONDS)
        # Waiters poll at about a tenth of their wait so far. Leave the gate open long enough for each to get in.
        rest(min(2 * LONGEST_PAUSE, (monotonic() - started) / 5))

    def _attempt(self, gate: str) -> locks.Lock:
        return locks.exclusive(self._folder, gate, os.O_RDONLY, wait=False)

    def without_reshard(self, *, wait: bool = True) -> locks.Lock:
        """The lock that a reshard holds from start to end, as does whatever must not run beside one."""
        return locks.exclusive(self._folder, RESHARD, os.O_RDONLY, wait=wait)
