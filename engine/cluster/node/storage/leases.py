"""What nodes are transferring, which nobody may delete meanwhile.

A lease lapses by NATS's clock unless its holder renews it, which it does only as it makes progress. So a node that has
died or stands still holds nothing up for long.
"""

import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.objects import STANDSTILL_SECONDS
from keyrange.cluster.node.storage.streams import time_of_nats
from keyrange.cluster.protocol import MILLION
from keyrange.cluster.registry import Document, Registry
from keyrange.errors import StorageError, UnavailableError

RENEWAL_SECONDS = 5
# A lease outlasts any transfer that has not given up.
LEASE_SECONDS = STANDSTILL_SECONDS + 2 * RENEWAL_SECONDS
# What a lease is for. One for WRITING keeps other writers out, but only for this many seconds after each renewal, since
# NATS may fill up while nobody takes a checkpoint.
READING, WRITING, EXCLUSIVE_SECONDS = "reading", "writing", 15


class Lease(NamedTuple):
    """It keeps the object, if it names one; and for READING, the stream's messages after `sequence`."""

    node: str
    run: str
    purpose: str
    object: str | None
    sequence: int
    until: int

    def keeps_writers_out(self, now: int) -> bool:
        return self.purpose == WRITING and now < self.until - (LEASE_SECONDS - EXCLUSIVE_SECONDS) * MILLION


class Leases:
    """Those of one subject, such as a shard, which share an entry in the bucket."""

    def __init__(self, link: Link, registry: Registry, subject: int | str, node: str) -> None:
        self._link, self._registry, self._key, self._node = link, registry, f"leases.{subject}", node
        # A node runs only once at a time, so what an earlier run of this one held is void.
        self._run = os.urandom(8).hex()
        # By purpose, the monotonic time at which this node last wrote its lease.
        self._written: dict[str, float] = {}

    def _live_in(self, entry: Document | None, now: int) -> list[Lease]:
        leases = (Lease(*each[: len(Lease._fields)]) for each in (entry or {}).get("leases", ()))
        return [each for each in leases if each.until > now and (each.node != self._node or each.run == self._run)]

    def live(self) -> list[Lease]:
        entry = self._registry.get(self._key)[0]
        return self._live_in(entry, time_of_nats(self._link))

    def is_written_elsewhere(self) -> bool:
        leases, now = self.live(), time_of_nats(self._link)
        return any(each.keeps_writers_out(now) and each.node != self._node for each in leases)

    def _set(self, purpose: str, held: tuple[str | None, int] | None) -> bool:
        now = time_of_nats(self._link)
        own = [] if held is None else [Lease(self._node, self._run, purpose, *held, now + LEASE_SECONDS * MILLION)]

        def edited(entry: Document | None) -> Document:
            others = [each for each in self._live_in(entry, now) if (each.node, each.purpose) != (self._node, purpose)]
            is_taken = purpose == WRITING and any(each.keeps_writers_out(now) for each in others)
            return {"leases": [list(each) for each in (others if is_taken else others + own)]}

        stored = self._registry.change(self._key, edited)[0]
        return all(list(each) in stored["leases"] for each in own)

    def take(self, purpose: str, name: str | None = None, sequence: int = 0) -> bool:
        """False if another node is WRITING."""
        try:
            return self._set(purpose, (name, sequence))
        finally:
            self._written[purpose] = time.monotonic()

    def renew(self, purpose: str, name: str | None = None, sequence: int = 0) -> bool:
        """It may be called at any rate. False if another node has begun WRITING since the last renewal."""
        if time.monotonic() - self._written.get(purpose, -math.inf) >= RENEWAL_SECONDS:
            # A transfer can go on without it, and finds out if its object has gone.
            with suppress(UnavailableError, StorageError):
                return self.take(purpose, name, sequence)
        return True

    def give_back(self, purpose: str) -> None:
        if self._written.pop(purpose, None) is not None:
            with suppress(UnavailableError, StorageError):
                self._set(purpose, None)
