"""Search analytics in a cluster: tallied by the client, and added to the tenant's row by a write every few seconds."""

import time
import weakref
from collections.abc import Callable, Iterable

from keyrange.cluster.client.address import Address
from keyrange.cluster.client.remote import RemoteShard
from keyrange.errors import ClosedError, Error, UnavailableError
from keyrange.geo.geojson import as_point
from keyrange.host.patience import CLOSING_SECONDS, Patience, turn
from keyrange.instance.background import Worker, logger
from keyrange.meta.rows import Identity
from keyrange.search.arguments import Conditions
from keyrange.tenancy.analytics import Recorder, Tally

# A search waits no longer than this to learn which table it is counted for.
LOOKUP_SECONDS = 2.0


class SentTallies:
    """The sink of one shard's tenants. It writes without a key, since a read-only key's searches count too."""

    def __init__(self, shard: RemoteShard) -> None:
        self._shard, self.patience = weakref.ref(shard), Patience()
        # Until this monotonic time, tallies are dropped untried. A flush would otherwise wait once for each tenant.
        self._given_up_until = 0.0

    def _address(self, prefix: bytes) -> Address:
        if (shard := self._shard()) is None:
            raise ClosedError("the store is closed")
        return Address(shard, prefix)

    def table_of(self, prefix: bytes) -> Identity | None:
        try:
            found = self._address(prefix).read("analytics_table", timeout=LOOKUP_SECONDS)
        except UnavailableError as error:
            logger().warning("a search was left out of the analytics: %s", error)
            return None
        return None if found is None else Identity(*found)

    def add(self, prefix: bytes, table: Identity, tally: Tally) -> None:
        if time.monotonic() < self._given_up_until:
            raise UnavailableError("the shard has just failed to take others")
        try:
            self._address(prefix).write("add_tally", list(table), tally.stored())
        except UnavailableError:
            self._given_up_until = time.monotonic() + 1
            raise


class ShardRecorder(Recorder):
    def flush(self, prefix: bytes) -> None:
        """It also waits for a tally that another thread is sending, which a report would otherwise lack."""
        with turn(self, "writing the analytics", Patience()):
            super().flush(prefix)


_recorders = weakref.WeakKeyDictionary[RemoteShard, ShardRecorder]()


def note_search(tenant: Address, conditions: Conditions, matches: int, started: float) -> None:
    """`started` is a time.perf_counter()."""
    seconds, shard = time.perf_counter() - started, tenant.shard
    recorder = _recorders.get(shard) or _recorders.setdefault(shard, ShardRecorder(SentTallies(shard)))
    near = None if conditions.near is None else as_point(conditions.near)
    recorder.note(tenant.prefix, conditions.text, near, matches, seconds)


def flush_searches(tenant: Address) -> None:
    """A tally that cannot be written is only logged, so that a report can still be read while the shard takes none."""
    if (recorder := _recorders.get(tenant.shard)) is not None:
        try:
            recorder.flush(tenant.prefix)
        except Error as error:
            logger().warning("some searches were left out of the analytics: %s", error)


def flush_recorders(shards: Iterable[RemoteShard]) -> None:
    _briefly([recorder.flush_all for recorder in filter(None, map(_recorders.get, shards))])


def close_recorders(shards: Iterable[RemoteShard]) -> None:
    _briefly([recorder.close for shard in shards if (recorder := _recorders.pop(shard, None)) is not None])


def _briefly(sendings: Iterable[Callable[[], None]]) -> None:
    """Runs them side by side, for CLOSING_SECONDS at most. A write itself would wait the connection's whole timeout."""
    deadline, senders = time.monotonic() + CLOSING_SECONDS, []
    for send in sendings:
        senders.append(sender := Worker("last analytics", lambda error: None))
        sender.wake(send)
    for sender in senders:
        try:
            sender.wait(Patience(max(0.0, deadline - time.monotonic())))
        except UnavailableError:
            sender.cancel()
            logger().warning("some searches may be left out of the analytics: their shard has not taken them in time")
