"""A search's timeout."""

import time

from keyrange.errors import TimedOutError

# Pickles made by version 0.1.0 look for TimedOutError here.
__all__ = ["TimedOutError", "check_in", "deadline_in", "seconds_until"]


def deadline_in(seconds: float | None) -> float | None:
    """None stands for no limit, here and in what takes a deadline."""
    return None if seconds is None else time.monotonic() + seconds


def seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def check_in(seconds_left: float | None) -> None:
    """Compiled walks call this now and then. Being Python, it also lets other threads and signal handlers run."""
    if seconds_left is not None and seconds_left <= 0:
        raise TimedOutError("the search did not end within its timeout")
