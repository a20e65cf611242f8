"""Timing calls and loops, and waiting for the work that they leave behind."""

import gc
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keyrange import Error
from keyrange.host.listing import ListedTask

Call = tuple[Callable[..., Any], tuple[Any, ...]]
# A loop whose inputs are ready. Each step does one operation and yields its answer, so the code that is timed is also
# the code that is checked.
Loop = Iterator[Any]

POLL_SECONDS, QUIET_SECONDS = 0.001, 0.005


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


@contextmanager
def collecting_new_objects() -> Iterator[None]:
    """Makes an engine pay for the garbage that it creates, as in an application, and for no older objects."""
    was_enabled = gc.isenabled()
    gc.freeze()
    gc.enable()
    try:
        yield
    finally:
        if not was_enabled:
            gc.disable()
        gc.unfreeze()


def drain(loop: Loop) -> None:
    deque(loop, maxlen=0)


def each_step(loop: Loop) -> list[float]:
    """Microseconds of each step, with one reading of the clock."""
    clock, times = time.perf_counter_ns, []
    started = clock()
    for _ in loop:
        times.append((clock() - started) / 1000)
        started = clock()
    return times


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


def is_keyrange_busy() -> bool:
    """A store's tasks are listed only while they have work. A cluster client's thread, which stays, is no task."""
    return any(isinstance(thread, ListedTask) for thread in threading.enumerate())


def wait_while(is_busy: Callable[[], bool]) -> None:
    while is_busy():
        time.sleep(POLL_SECONDS)


def are_other_threads_running() -> bool:
    """Watches the CPU time of the whole process for a moment, and so sees work that no engine owns up to."""
    before = time.process_time() - time.thread_time()
    time.sleep(QUIET_SECONDS)
    return time.process_time() - time.thread_time() - before > QUIET_SECONDS / 2
