"""A search's timeout."""

from keyrange.errors import TimedOutError

# Pickles made by version 0.1.0 look for TimedOutError here.
__all__ = ["TimedOutError", "check_in"]


def check_in(seconds_left: float) -> None:
    """Compiled walks call this now and then. Being Python, it also lets other threads and signal handlers run."""
    if seconds_left <= 0:
        raise TimedOutError("the search did not end within its timeout")
