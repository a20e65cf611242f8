"""Prometheus metrics. None of them names a tenant or gives one tenant's figures."""

import os
import time
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from keyrange import AbstractStore, Stats

BUCKETS = 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10
STATS_SECONDS = 10
GAUGES = {
    "tenants": "Tenants in the store.",
    "file_bytes": "Bytes in keyfiles and segments.",
    "log_bytes": "Bytes that await a flush.",
    "segments": "Segments that await a merge.",
    "unfinished_jobs": "Jobs that are queued or running.",
}


class StoreFigures(Collector):
    def __init__(self, store: AbstractStore) -> None:
        self._store = store
        self._last: tuple[float, Stats] | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._last is None or time.monotonic() - self._last[0] > STATS_SECONDS:
            self._last = time.monotonic(), self._store.stats()
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"keyrange_{name}", meaning, getattr(self._last[1], name))


class Metrics:
    def __init__(self, store: AbstractStore) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(StoreFigures(store))
        # With several workers, each writes to a file in this folder, and any of them adds the files up.
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        if shared:
            multiprocess.MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        seconds = Histogram(
            "keyrange_request_seconds",
            "Time to answer a request.",
            ["route", "status"],
            buckets=BUCKETS,
            registry=None if shared else self._registry,
        )
        self.requests = cache(seconds.labels)

    def text(self) -> bytes:
        return generate_latest(self._registry)
