"""Whether a handle's key is still valid, and its tenant's rate of requests: what a server asks before every call.

On an event loop, which must not wait for the network, the answer is a recent one, and a thread fetches the next.
"""

import asyncio
import copy
import threading
import time
import weakref
from typing import Any, NamedTuple

from keyrange.caches import remember
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.rates import REQUESTS, SharedRates
from keyrange.errors import Error, UnavailableError
from keyrange.host.forks import fork_depth
from keyrange.tenancy.enforcer import bucket_name, charge

# An answer is used for the first number of seconds. The next is fetched after the second, so a busy key never waits.
FRESH_SECONDS, RENEWAL_SECONDS = 0.5, 0.2
# For one shard: the answers that are kept, and the threads that may be fetching some.
MOST_KEPT, MOST_FETCHES = 4096, 16
RATE = "requests_per_second"

# A tenant's prefix, and a handle's permit.
Caller = tuple[bytes, bytes | None]


class Standing(NamedTuple):
    """`seen` is the client's sequence and `changes` its count of changes, both from before it asked."""

    received: float
    seen: int
    changes: int
    rate: float | None
    error: Error | None

    @property
    def age(self) -> float:
        return time.monotonic() - self.received


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def request_rate(address: Address) -> list[float] | None:
    """The tenant's requests_per_second, and what its bucket owes as far as a replica has heard."""
    if address.permit is None and not address.shard.now():
        # Nodes of version 0.1.0 answer this. Any reply tells whether the shard is past them, and can have rates.
        address.read("exists")
        if not address.shard.now():
            return None
    found: list[float] | None = address.read("request_rate")
    return found


class Standings:
    """Those of one shard's tenants, as one client knows them."""

    def __init__(self) -> None:
        self._known: dict[Caller, Standing] = {}
        # Each with the fork_depth of the process that has the thread.
        self._fetching: set[tuple[int, Caller]] = set()
        self._rates: SharedRates | None = None
        # How often this client has itself changed a key or a quota. No answer from before that is used.
        self.changes = 0
        # The prefixes of the tenants of which it has opened a spread collection.
        self.with_spread: set[bytes] = set()

    def check_access(self, address: Address) -> None:
        self._rate_in(self._recent(address) if _is_on_event_loop() else self._fetch(address))

    def count_request(self, address: Address) -> None:
        if _is_on_event_loop():
            standing = self._recent(address)
        elif (fresh := self._fresh(address)) is not None and fresh.seen == address.shard.seen and not fresh.error:
            standing = fresh
        else:
            standing = self._fetch(address)
        if (rate := self._rate_in(standing)) is not None:
            charge(self._rates_at(address.shard), address.prefix, {RATE: rate}, RATE, 1)

    def _rate_in(self, standing: Standing) -> float | None:
        if standing.error is not None:
            # A copy, since raising the same one again and again would make its traceback ever longer.
            raise copy.copy(standing.error)
        return standing.rate

    def _rates_at(self, shard: RemoteShard) -> SharedRates:
        if self._rates is None:
            self._rates = SharedRates(shard.link, shard.number, REQUESTS)
        return self._rates

    def _fresh(self, address: Address) -> Standing | None:
        known = self._known.get((address.prefix, address.permit))
        return known if known is not None and known.changes == self.changes and known.age < FRESH_SECONDS else None

    def _recent(self, address: Address) -> Standing:
        fresh = self._fresh(address)
        if fresh is None or fresh.age > RENEWAL_SECONDS:
            self._fetch_in_thread(address)
        if fresh is None:
            error = UnavailableError(f"shard {address.shard.number} is being asked; call again in a moment")
            error.contended = True
            raise error
        return fresh

    def _fetch_in_thread(self, address: Address) -> None:
        def fetch() -> None:
            try:
                self._fetch(address)
            finally:
                self._fetching.discard(claim)

        claim = depth, _ = fork_depth(), (address.prefix, address.permit)
        if claim not in self._fetching and sum(each == depth for each, _ in self._fetching.copy()) < MOST_FETCHES:
            self._fetching.add(claim)
            try:
                threading.Thread(target=fetch, name="keyrange standing", daemon=True).start()
            except BaseException:
                self._fetching.discard(claim)
                raise

    def _fetch(self, address: Address) -> Standing:
        seen, changes, rate, error = address.shard.seen, self.changes, None, None
        try:
            if (found := request_rate(address)) is not None:
                rate, owed = found
                self._rates_at(address.shard).start_from(bucket_name(address.prefix, RATE, rate), owed)
        except Error as failure:
            error = copy.copy(failure)
        standing = Standing(time.monotonic(), seen, changes, rate, error)
        return remember(self._known, (address.prefix, address.permit), standing, MOST_KEPT)


_standings = weakref.WeakKeyDictionary[RemoteShard, Standings]()


def standings_of(address: Address) -> Standings:
    return _standings.get(address.shard) or _standings.setdefault(address.shard, Standings())


def change_standing(address: Address, operation: str, *arguments: Any) -> Any:
    """Makes a write that can change the tenant's keys or its quota, which this client then heeds at once."""
    try:
        return address.write(operation, *arguments)
    finally:
        standings_of(address).changes += 1
