"""A search's timeout."""

from keyrange.errors import UnavailableError


class TimedOutError(UnavailableError):
    """The search was stopped at its timeout."""


def check_in(seconds_left: float) -> None:
    """Kernels call this now and then. Being Python, it also lets other threads and signal handlers run."""
    if seconds_left <= 0:
        raise TimedOutError("the search did not end within its timeout")
