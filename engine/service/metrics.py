"""Prometheus metrics. None of them names a tenant or gives one tenant's figures."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess, values
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from keyrange import AbstractStore, ConnectedStore, Error

BUCKETS = 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10
# The gauges are measured this often. A scrape waits for a cluster's no longer than the second number.
STATS_SECONDS, CLUSTER_SECONDS = 10, 2
GAUGES = {
    "tenants": "Tenants in the store.",
    "file_bytes": "Bytes in keyfiles and segments.",
    "log_bytes": "Bytes that await a flush.",
    "segments": "Segments that await a merge.",
    "unfinished_jobs": "Jobs that are queued or running.",
}
# While requests come, a worker passes its store's counts on this often. A scrape may reach another worker.
PUBLISH_SECONDS = 0.1


class Growth:
    """Turns readings of `store.metrics()` into what has been added since the one before."""

    def __init__(self) -> None:
        self._last: Mapping[str, float] = {}

    def since_last(self, reading: Mapping[str, float]) -> dict[str, float]:
        last, self._last = self._last, reading
        # A forked child counts from zero again, and so can read less than its parent did.
        return {name: max(0, count - last.get(name, 0)) for name, count in reading.items()}


class Metrics(Collector):
    def __init__(self, store: AbstractStore) -> None:
        self._store, self._growth, self._publishing = store, Growth(), threading.Lock()
        self._figures: dict[str, int] = {}
        self._counting: threading.Thread | None = None
        self._stats_due = self._publishing_due = 0.0
        self._registry = CollectorRegistry()
        # In Prometheus's multi-process mode, each process writes to files in one folder, and any of them adds those up.
        is_shared = values.ValueClass is not values.MutexValue
        if is_shared:
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        own = None if is_shared else self._registry
        seconds = Histogram(
            "keyrange_request_seconds", "Time to answer a request.", ["route", "status"], buckets=BUCKETS, registry=own
        )
        self._requests = cache(seconds.labels)
        self._counter = cache(lambda name: Counter(f"keyrange_{name}", f"`{name}` of store.metrics().", registry=own))
        self._own_names = {"keyrange_request_seconds"}

    def note_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).observe(seconds)
        if time.monotonic() >= self._publishing_due:
            self.publish()

    def note_counts(self, added: Mapping[str, float]) -> None:
        with self._publishing:
            self._add(added)

    def publish(self) -> None:
        """Brings the counters up to this opening's `store.metrics()`."""
        self._publishing_due = time.monotonic() + PUBLISH_SECONDS
        with self._publishing, suppress(Error):
            self._add(self._growth.since_last(self._store.metrics()))

    def _add(self, added: Mapping[str, float]) -> None:
        for name, amount in added.items():
            self._own_names.add(f"keyrange_{name}")
            self._counter(name).inc(amount)

    def collect(self) -> Iterator[Metric]:
        self.publish()
        # A host's own metrics are in the same folder, and are not ours to show.
        yield from (family for family in self._registry.collect() if family.name in self._own_names)
        if time.monotonic() >= self._stats_due:
            self._stats_due = time.monotonic() + STATS_SECONDS
            self._measure()
        for name, figure in self._figures.items():
            yield GaugeMetricFamily(f"keyrange_{name}", GAUGES[name], figure)

    def _measure(self) -> None:
        """It raises nothing and does not wait long, since the other metrics matter most in times of trouble."""
        self._figures = {}
        if not isinstance(self._store, ConnectedStore):
            with suppress(Error):
                stats = self._store.stats()
                self._figures = {name: getattr(stats, name) for name in GAUGES}
        elif self._counting is None or not self._counting.is_alive():
            self._counting = threading.Thread(target=self._count_tenants, name="keyrange-metrics", daemon=True)
            self._counting.start()
            self._counting.join(CLUSTER_SECONDS)

    def _count_tenants(self) -> None:
        with suppress(Error):
            self._figures = {"tenants": len(self._store.tenants())}

    def text(self) -> bytes:
        return generate_latest(self)
