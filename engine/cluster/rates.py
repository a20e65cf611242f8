"""The buckets of searches and of requests. They are not replicated state, and losing them only refills them.

Each process that grants such calls keeps its own buckets, and tells the others of the shard what it has granted. So a
tenant gets about its rate in all, however many of them it reaches.
"""

import os
import time
from contextlib import suppress
from functools import partial

import msgpack
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from keyrange.cluster.link import Link
from keyrange.tenancy.rates import still_owed, wait_for_room

# Replicas grant the first, and clients the second. Each is the last part of a subject.
SEARCHES, REQUESTS = "searches", "requests"
# Buckets that owe nothing are forgotten this often.
SWEEP_SECONDS = 60


class Buckets:
    """Leaky buckets in memory. There is no lock, since a race between two threads only leaves one call uncounted."""

    def __init__(self) -> None:
        # By name, the seconds of work that each owes, and since when.
        self._debts: dict[bytes, tuple[float, float]] = {}
        self._sweep_due = 0.0

    def owed(self, name: bytes) -> float:
        return still_owed(*self._debts.get(name, (0.0, 0.0)), time.monotonic())

    def take(self, name: bytes, seconds: float) -> float:
        if not (wait := wait_for_room(self.owed(name), seconds)):
            self._add(name, seconds)
        return wait

    def _add(self, name: bytes, seconds: float) -> None:
        if (now := time.monotonic()) > self._sweep_due:
            self._sweep_due = now + SWEEP_SECONDS
            for each in list(self._debts):
                if not self.owed(each):
                    self._debts.pop(each, None)
        self._debts[name] = max(0.0, self.owed(name) + seconds), now


class SharedRates(Buckets):
    """It grants calls of one `kind`, and never waits for NATS.

    A replica `hears_all` kinds, so that it can tell a client that has only just come what the tenant's requests owe.
    """

    def __init__(self, link: Link, shard: int, kind: str, *, hears_all: bool = False) -> None:
        super().__init__()
        self._link, self._subject = link, link.names.subject("rates", f"{shard}.{kind}")
        self._heard = link.names.subject("rates", f"{shard}.*") if hears_all else self._subject
        self._client: Client | None = None
        self._subscription: Subscription | None = None
        self._listen()

    def _listen(self) -> Client:
        """Subscribes, and again in a forked child, which has a connection of its own."""

        async def subscribe() -> None:
            self._subscription = await client.subscribe(self._heard, cb=self._hear)

        if (client := self._link.client) is not self._client:
            self._client, self._sender = client, os.urandom(8)
            self._link.spawn(subscribe)
        return client

    async def _hear(self, message: Msg) -> None:
        with suppress(ValueError, TypeError):
            sender, name, seconds, *_ = msgpack.unpackb(message.data)
            if sender != self._sender:
                self._add(name, seconds)

    def start_from(self, name: bytes, owed: float) -> None:
        """Takes another's word for a bucket that this process has not heard of."""
        self._debts.setdefault(name, (owed, time.monotonic()))

    def take(self, name: bytes, seconds: float) -> float:
        client = self._listen()
        # While NATS is away, a grant would be kept and then charged long after it was made.
        if not (wait := super().take(name, seconds)) and client.is_connected:
            self._link.spawn(partial(client.publish, self._subject, msgpack.packb([self._sender, name, seconds])))
        return wait

    def close(self) -> None:
        async def unsubscribe() -> None:
            if self._subscription is not None:
                await self._subscription.unsubscribe()

        self._link.spawn(unsubscribe)
