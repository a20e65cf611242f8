"""Locks that everyday calls share and a reshard takes alone, for a moment, one stripe of names at a time."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from xxhash import xxh32_intdigest

from keyrange.keyfile import fs
from keyrange.keyfile.locks import LockFile

FOLDER, RESHARD = "gates", "reshard"
TENANT_STRIPES, SPREAD_STRIPES = 32, 8
PATIENCE_SECONDS, GIVE_WAY_SECONDS = 0.05, 0.25


def tenant_stripe(prefix: bytes) -> int:
    return xxh32_intdigest(prefix) % TENANT_STRIPES


def spread_stripe(marker: bytes) -> int:
    return TENANT_STRIPES + xxh32_intdigest(marker) % SPREAD_STRIPES


class Gates:
    """Each stripe has a gate, and before it a turnstile, without which overlapping calls would starve the reshard."""

    def __init__(self, router_folder: str) -> None:
        self._folder = os.path.join(router_folder, FOLDER)
        self._inside = threading.local()

    @fs.storage_errors()
    def make(self) -> None:
        """Ahead of their use, since a read-only store needs them and creates nothing."""
        os.makedirs(self._folder, exist_ok=True)
        stripes = range(TENANT_STRIPES + SPREAD_STRIPES)
        names = {RESHARD, *(f"{kind}-{stripe}" for stripe in stripes for kind in ("gate", "turnstile"))}
        for name in names - set(os.listdir(self._folder)):
            LockFile(os.path.join(self._folder, name), create=True).close()

    def _open(self, name: str) -> closing[LockFile]:
        return closing(LockFile(os.path.join(self._folder, name)))

    @contextmanager
    def shared(self, stripe: int) -> Iterator[None]:
        """A thread may enter again."""
        held: set[int] = vars(self._inside).setdefault("stripes", set())
        if stripe in held:
            yield
            return
        with self._open(f"gate-{stripe}") as gate:
            with self._open(f"turnstile-{stripe}") as turnstile:
                turnstile.acquire(shared=True)
                gate.acquire(shared=True)
            held.add(stripe)
            try:
                yield
            finally:
                held.remove(stripe)

    @contextmanager
    def alone(self, stripe: int) -> Iterator[None]:
        """While a long load is inside, it lets the others through and tries again."""
        with self._open(f"turnstile-{stripe}") as turnstile, self._open(f"gate-{stripe}") as gate:
            turnstile.acquire()
            started = time.monotonic()
            while not gate.acquire(wait=False):
                time.sleep(0.0005)
                if time.monotonic() - started > PATIENCE_SECONDS:
                    turnstile.release()
                    time.sleep(GIVE_WAY_SECONDS)
                    turnstile.acquire()
                    started = time.monotonic()
            yield

    @contextmanager
    def without_reshard(self, *, wait: bool = True) -> Iterator[bool]:
        """Held by a reshard from start to end, and by whatever cannot go on beside one."""
        with self._open(RESHARD) as lock:
            yield lock.acquire(wait=wait)
