"""Locks that everyday calls share and a reshard takes alone, for a moment, one stripe of names at a time."""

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

FOLDER = "gates"
RESHARD = f"{FOLDER}/reshard"
TENANT_STRIPES, SPREAD_STRIPES = 32, 8
PATIENCE_SECONDS, GIVE_WAY_SECONDS = 0.05, 0.25


def tenant_stripe(prefix: bytes) -> int:
    return xxh32_intdigest(prefix) % TENANT_STRIPES


def spread_stripe(marker: bytes) -> int:
    return TENANT_STRIPES + xxh32_intdigest(marker) % SPREAD_STRIPES


def _gate_and_turnstile(stripe: int) -> tuple[str, str]:
    return f"{FOLDER}/gate-{stripe}", f"{FOLDER}/turnstile-{stripe}"


class Gates:
    """Each stripe has a gate, and before it a turnstile, without which overlapping calls would starve the reshard."""

    def __init__(self, router: Folder) -> None:
        self._folder = router

    def make(self) -> None:
        """Ahead of their use, since a read-only store needs them and creates nothing."""
        self._folder.make_subfolder(FOLDER)
        with Closing(Folder(FOLDER, inside=self._folder)) as gates:
            present = {f"{FOLDER}/{name}" for name in gates.names()}
        stripes = range(TENANT_STRIPES + SPREAD_STRIPES)
        for name in {RESHARD, *(name for stripe in stripes for name in _gate_and_turnstile(stripe))} - present:
            self._folder.create_if_missing(name)

    @holding
    def shared(self, stripe: int) -> Iterator[None]:
        """A thread may enter again, and then passes the turnstile: a reshard that stands there is waiting for it."""
        gate, turnstile = _gate_and_turnstile(stripe)
        with GuardStack() as held:
            with nullcontext() if locks.is_held_here(self._folder, gate) else locks.shared(self._folder, turnstile):
                held.enter(locks.shared(self._folder, gate))
            yield

    @holding
    def alone(self, stripe: int) -> Iterator[None]:
        """While a long load is inside, it lets the others through and tries again.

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
                while not (ours := held.enter(self._attempt(gate))) and monotonic() - started < PATIENCE_SECONDS:
                    rest(0.0005)
                if ours:
                    yield
                    break
            wait.pause()
            rest(GIVE_WAY_SECONDS)
        # Those who wait ask again after about a tenth of their wait so far, and must find it open once.
        rest(min(2 * LONGEST_PAUSE, (monotonic() - started) / 5))

    def _attempt(self, gate: str) -> locks.Lock:
        return locks.exclusive(self._folder, gate, os.O_RDONLY, wait=False)

    def without_reshard(self, *, wait: bool = True) -> locks.Lock:
        """Held by a reshard from start to end, and by whatever cannot go on beside one."""
        return locks.exclusive(self._folder, RESHARD, os.O_RDONLY, wait=wait)
