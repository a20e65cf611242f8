"""Search analytics: tallied in each process, and added every few seconds to one row of the tenant."""

import os
import threading
import time
from collections import Counter
from contextlib import suppress
from math import ceil, log2
from typing import Any, NamedTuple

from keyrange.errors import Error
from keyrange.meta.names import SYSTEM
from keyrange.meta.rows import Identity
from keyrange.tables.background import Worker, logger
from keyrange.tables.engine import Home
from keyrange.tables.live import LiveScope
from keyrange.tables.optimistic import TransactionScope
from keyrange.tables.scope import Scope

ANALYTICS = SYSTEM + b"analytics"
FLUSH_SECONDS, HOUR = 2.0, 3600
HOURS_KEPT, TOP_KEPT, QUERY_CHARACTERS, CELL_PRECISION = 24 * 30, 200, 100, 5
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
    """Of bounded size: rare queries give way to common ones, so a listed count may be too low."""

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


def report(scope: Scope, top: int) -> SearchReport:
    table = scope.frozen().find(scope.prefix + ANALYTICS)
    return Tally(None if table is None else table.get(b"")).report(table is not None, top)


def switch(scope: TransactionScope, enabled: bool) -> None:
    rules = scope.rules()
    if rules.analytics != enabled:
        scope.set_rules(rules._replace(analytics=enabled))
        if enabled:
            scope.table(ANALYTICS, "bytes", "msgpack", True)
        else:
            scope.drop_table(ANALYTICS)


class Recorder:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._start()

    def _start(self) -> None:
        self._process, self._lock, self._closing = os.getpid(), threading.Lock(), threading.Event()
        # With the table that each is meant for, so that nothing reaches a later tenant of the same name.
        self._pending: dict[bytes, tuple[Identity, Tally]] = {}
        self._writer = Worker("analytics", lambda error: None)

    def _own_lock(self) -> threading.Lock:
        if self._process != os.getpid():
            self._start()
        return self._lock

    def note(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None:
        with self._own_lock():
            if prefix not in self._pending:
                now = LiveScope(self._home, prefix).frozen()
                identity = now.identity(prefix + ANALYTICS)
                if identity is None or now.engine.settings.readonly:
                    return
                self._pending[prefix] = identity, Tally()
                self._writer.wake(self._flush_later)
            self._pending[prefix][1].note(text, near, hits, seconds)

    def _flush_later(self) -> None:
        self._closing.wait(FLUSH_SECONDS)
        for prefix in list(self._pending):
            try:
                self.flush(prefix)
            except Error as error:
                logger().warning("some searches were left out of the analytics: %s", error)

    def flush(self, prefix: bytes) -> None:
        with self._own_lock():
            pending = self._pending.pop(prefix, None)

        def add(scope: TransactionScope) -> None:
            table = scope.find(prefix + ANALYTICS)
            if pending is not None and table is not None and table._identity.same_table(pending[0]):
                total = Tally(table.get(b""))
                total.add(pending[1])
                table.put(b"", {name: dict(counts) for name, counts in total.counts.items()})

        if pending is not None:
            LiveScope(self._home, prefix).atomic(add)

    def close(self) -> None:
        with self._own_lock():
            self._closing.set()
        self._writer.stop()
        with suppress(Error):
            self._flush_later()
