"""A search's timeout, and keeping to it while a large answer is put together."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from keyrange.errors import TimedOutError

# Pickles made by version 0.1.0 look for TimedOutError here.
__all__ = ["TimedOutError", "check_in", "deadline_in", "in_batches", "seconds_until", "sorted_in_time"]

# Sorting this many items holds the GIL for about 10 ms.
BATCH = 8192

Item = TypeVar("Item")
Row = TypeVar("Row", bound=tuple[Any, ...])


def deadline_in(seconds: float | None) -> float | None:
    """None stands for no limit, here and in what takes a deadline."""
    return None if seconds is None else time.monotonic() + seconds


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def check_in(seconds_left: float | None) -> None:
    """Compiled walks call this now and then. Being Python, it also lets other threads and signal handlers run."""
    if seconds_left is not None and seconds_left <= 0:
        raise TimedOutError("the search did not end within its timeout")


def in_batches(items: Iterable[Item], deadline: float | None) -> Iterator[list[Item]]:
    """It checks in between one batch and the next."""
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch
        if len(batch) == BATCH:
            check_in(seconds_until(deadline))


def sorted_in_time(rows: Iterable[Row], deadline: float | None) -> Iterable[Row]:
    """One call of `sorted` on millions of rows would stop every other thread for seconds, and outlast the timeout."""
    runs = [sorted(batch) for batch in in_batches(rows, deadline)]
    return runs[0] if len(runs) == 1 else chain.from_iterable(in_batches(heapq.merge(*runs), deadline))
