"""Timing prepared calls."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from keyrange import Error
from keyrange.tools.bench.contender import Call


class DisagreementError(Error):
    """Two engines gave different answers, so their times cannot be compared."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Otherwise it would walk the benchmark's own millions of objects in some engine's turn."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def mean_time(calls: Sequence[Call]) -> float:
    """Microseconds a call."""
    started = time.perf_counter()
    for function, arguments in calls:
        function(*arguments)
    return (time.perf_counter() - started) * 1e6 / len(calls)


def each_time(calls: Sequence[Call]) -> list[float]:
    """Microseconds of each call, with one reading of the clock."""
    clock, times = time.perf_counter_ns, []
    for function, arguments in calls:
        started = clock()
        function(*arguments)
        times.append((clock() - started) / 1000)
    return times


def once(function: Callable[[], object]) -> float:
    return mean_time([(function, ())])


def p99(times: Sequence[float]) -> float:
    return sorted(times)[int(len(times) * 0.99)]


def medians_in_turns(rounds: int, *measurements: Callable[[], float]) -> list[float]:
    """Taking turns spreads the machine's moods over all of them."""
    samples = [[measure() for measure in measurements] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
