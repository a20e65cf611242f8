"""Search analytics: tallied in each process, and added every few seconds to one row of the tenant."""

import time
from collections import Counter
from contextlib import suppress
from math import ceil, log2
from typing import Any, NamedTuple, Protocol

from keyrange.errors import Error
from keyrange.host.forks import fork_depth
from keyrange.host.patience import Patience
from keyrange.host.threads import is_stopped, rest
from keyrange.instance.background import Worker, logger
from keyrange.instance.engine import Home
from keyrange.meta.names import SYSTEM
from keyrange.meta.rows import Identity
from keyrange.tables.directory import new_id
from keyrange.tables.handle import table_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.scope import Scope
from keyrange.tables.transaction import TransactionScope

ANALYTICS = SYSTEM + b"analytics"
FLUSH_SECONDS, HOUR = 2.0, 3600
HOURS_KEPT, TOP_KEPT, QUERY_CHARACTERS, CELL_PRECISION = 24 * 30, 200, 100, 5
# Latencies are counted in buckets on a logarithmic scale of microseconds, this many to each doubling.
STEPS_PER_DOUBLING = 8
RANKED = "queries", "empty", "cells"


class SearchReport(NamedTuple):
    """`by_hour` is keyed by each hour's start in Unix time. The lists are (what, count), commonest first."""

    enabled: bool
    searches: int
    by_hour: dict[int, int]
    latency_ms: dict[str, float]
    top_queries: list[tuple[str, int]]
    empty_queries: list[tuple[str, int]]
    top_cells: list[tuple[str, int]]


class Tally:
    """Counts of one tenant's searches. Rare queries are dropped to bound its size, so a count may be too low."""

    def __init__(self, stored: dict[str, dict[Any, int]] | None = None) -> None:
        self.counts = {name: Counter((stored or {}).get(name)) for name in ("hours", "latencies", *RANKED)}

    def note(self, text: str | None, near: Any, hits: int, seconds: float) -> None:
        counts = self.counts
        counts["hours"][int(time.time()) // HOUR * HOUR] += 1
        counts["latencies"][ceil(log2(max(seconds * 1e6, 1)) * STEPS_PER_DOUBLING)] += 1
        if text and (query := " ".join(text.casefold().split())[:QUERY_CHARACTERS]):
            counts["queries"][query] += 1
            if not hits:
                counts["empty"][query] += 1
        if near is not None:
            counts["cells"][near.geohash(CELL_PRECISION)] += 1
        if len(counts["queries"]) + len(counts["cells"]) > 20 * TOP_KEPT:
            self._trim()

    def add(self, other: "Tally") -> None:
        for name, counts in other.counts.items():
            self.counts[name].update(counts)
        self._trim()

    def stored(self) -> dict[str, dict[Any, int]]:
        return {name: dict(counts) for name, counts in self.counts.items()}

    def _trim(self) -> None:
        self.counts["hours"] = Counter(dict(sorted(self.counts["hours"].items())[-HOURS_KEPT:]))
        for name in RANKED:
            # Among equals the newest stay, or a new query could never get in.
            ranked = sorted(self.counts[name].items(), key=lambda item: item[1])
            self.counts[name] = Counter(dict(ranked[-TOP_KEPT:]))

    def report(self, enabled: bool, top: int) -> SearchReport:
        latencies, percentiles, seen = self.counts["latencies"], {}, 0
        total = latencies.total()
        for step, count in sorted(latencies.items()):
            seen += count
            for share in 50, 90, 99:
                if seen * 100 >= total * share and f"p{share}" not in percentiles:
                    percentiles[f"p{share}"] = round(2 ** (step / STEPS_PER_DOUBLING) / 1000, 4)
        queries, empty, cells = (self.counts[name].most_common(top) for name in RANKED)
        return SearchReport(
            enabled, total, dict(sorted(self.counts["hours"].items())), percentiles, queries, empty, cells
        )


def stored_tally(scope: Scope) -> dict[str, dict[Any, int]] | None:
    """None if the tenant has no analytics."""
    table = scope.snapshot().find(scope.prefix + ANALYTICS)
    return None if table is None else table.get(b"", {})


def report_of(stored: dict[str, dict[Any, int]] | None, top: int) -> SearchReport:
    return Tally(stored).report(stored is not None, top)


def report(scope: Scope, top: int) -> SearchReport:
    return report_of(stored_tally(scope), top)


def add_tally(scope: TransactionScope, identity: Identity, tally: Tally) -> None:
    """Adds it to the tenant's row, if that is still in the table for which it was counted."""
    table = scope.find(scope.prefix + ANALYTICS)
    if table is not None and table_identity(table).same_table(identity):
        total = Tally(table.get(b""))
        total.add(tally)
        table.put(b"", total.stored())


def switch(scope: TransactionScope, enabled: bool, id: int | None = None) -> None:
    """`id` is for the table, where that must not be random."""
    rules = scope.rules()
    if rules.analytics != enabled:
        scope.set_rules(rules._replace(analytics=enabled))
        if enabled:
            scope.create(scope.prefix + ANALYTICS, Identity(id or new_id(), 0, 1))
        else:
            scope.drop_table(ANALYTICS)


class TallySink(Protocol):
    """Where a Recorder's tallies go."""

    @property
    def patience(self) -> Patience:
        """How long closing waits for a tally that is being written."""

    def table_of(self, prefix: bytes) -> Identity | None:
        """The tenant's analytics table. None if its searches are not to be recorded."""

    def add(self, prefix: bytes, table: Identity, tally: Tally) -> None: ...


class StoredTallies:
    """The sink of a store on this machine."""

    def __init__(self, home: Home) -> None:
        self._home = home

    @property
    def patience(self) -> Patience:
        return self._home.folder.patience

    def table_of(self, prefix: bytes) -> Identity | None:
        now = LiveScope(self._home, prefix).snapshot()
        return None if now.engine.settings.readonly else now.identity(prefix + ANALYTICS)

    def add(self, prefix: bytes, table: Identity, tally: Tally) -> None:
        LiveScope(self._home, prefix).atomic(lambda scope: add_tally(scope, table, tally))


class Recorder:
    """Collects this process's tallies and writes them in the background.

    It takes no lock: a thread takes a tally out of `_pending` to work on it, and puts it back afterwards.
    """

    def __init__(self, sink: TallySink) -> None:
        self._sink, self._depth = sink, fork_depth()
        # By tenant prefix. The analytics table's identity keeps a tally from going to a later tenant of that name.
        self._pending: dict[bytes, tuple[Identity, Tally]] = {}
        self._writer = Worker("analytics", lambda error: None)

    def _own_pending(self) -> dict[bytes, tuple[Identity, Tally]]:
        if self._depth != fork_depth():
            # What was pending at the fork is the parent's to write.
            self._pending, self._depth = {}, fork_depth()
        return self._pending

    def note(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None:
        pending = self._own_pending()
        own = pending.pop(prefix, None)
        if own is None:
            if (identity := self._sink.table_of(prefix)) is None:
                return
            own = identity, Tally()
        own[1].note(text, near, hits, seconds)
        # Another thread may have put back a tally of its own meanwhile. Merge those until ours goes in.
        while pending.setdefault(prefix, own) is not own:
            if (other := pending.pop(prefix, None)) is not None and other[0].same_table(own[0]):
                own[1].add(other[1])
        self._writer.wake(self._flush_later)

    def _flush_later(self) -> None:
        rest(FLUSH_SECONDS)
        if not is_stopped():
            self.flush_all()

    def flush_all(self) -> None:
        for prefix in list(self._own_pending()):
            try:
                self.flush(prefix)
            except Error as error:
                logger().warning("some searches were left out of the analytics: %s", error)

    def flush(self, prefix: bytes) -> None:
        if (pending := self._own_pending().pop(prefix, None)) is not None:
            self._sink.add(prefix, *pending)

    def close(self) -> None:
        self._writer.cancel()
        with suppress(Error):
            self._writer.wait(self._sink.patience)
        self.flush_all()
