"""Every wait for others and every retry goes through here, so that each can be interrupted and has an end.

Nothing blocks in the operating system for long. A wait asks again and again and sleeps in between, which lets signal
handlers run, lets other greenlets run under gevent, and lets a timeout or a closing store end it.
"""

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from math import inf
from sys import is_finalizing
from time import monotonic
from typing import TypeVar

from keyrange.errors import ClosedError, Error, UnavailableError
from keyrange.host.guards import Claim, holding, is_claimed, is_claimed_by_another
from keyrange.host.interrupts import is_uninterrupted, run_postponed_handlers
from keyrange.host.threads import in_background, is_stopped, rest

# The bounds of one sleep between attempts, in seconds, before jitter.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.00005, 0.02
# Signal handlers that were put off for a short lock run after all once its holder has waited this long.
HANDLERS_WAIT_SECONDS = 0.5
# What closing or tidying up does under a lock can be left for later, so it waits no longer than this for one.
CLOSING_SECONDS = 2.0
# Retrying ends once a step has had this many rounds and has also taken the opening's timeout, or else this long.
LEAST_RETRIES, RETRY_SECONDS = 16, 60.0

Result = TypeVar("Result")

# The limit that `with_short_waits` has set.
_longest_wait: ContextVar[float] = ContextVar("longest wait")


class Patience:
    """How long the calls of one opening wait for others. Background work waits until it is stopped."""

    def __init__(self, timeout: float | None = None) -> None:
        self.timeout = timeout

    def hurry(self) -> None:
        """Cuts the timeout to CLOSING_SECONDS at most, for a store that is closing."""
        self.timeout = CLOSING_SECONDS if self.timeout is None else min(self.timeout, CLOSING_SECONDS)


def with_short_waits(seconds: float, step: Callable[[], Result]) -> Result:
    """Runs `step`, in which no wait lasts longer than `seconds`, whatever the opening's timeout.

    Waits on a background thread are the exception: they have no limit.
    """
    # The limit is set in a copy of the context, so that no signal handler's exception can leave it in force.
    context = copy_context()
    context.run(_longest_wait.set, seconds)
    return context.run(step)


def tidy_up(step: Callable[[], object]) -> bool:
    """Tries a cleanup `step` that others will do if it fails, and returns whether it was done.

    Its waits are short: after Ctrl-C it must not wait behind the same stopped process as the interrupted call.
    """
    try:
        with_short_waits(CLOSING_SECONDS, step)
    except Error:
        return False
    return True


def _require_not_stopped() -> None:
    if is_stopped():
        raise ClosedError("the store is closed")


def _contended(message: str) -> UnavailableError:
    error = UnavailableError(message)
    error.contended = True
    return error


def reentered(what: str) -> UnavailableError:
    """The error for a lock that cannot be waited for, because this thread's own interrupted call is in the way."""
    return _contended(
        f"{what} is held by a call that this one has interrupted, as a signal handler, finalizer or callback "
        "of the same thread; make this call once that one has returned"
    )


class Wait:
    """One wait for `what`, which someone else holds. Call `pause` after each attempt that finds it taken."""

    def __init__(self, patience: Patience, what: str) -> None:
        self._patience, self._what, self._started = patience, what, monotonic()

    def pause(self) -> None:
        _require_not_stopped()
        # The last finalizers run when other threads no longer can, so a lock that one of those holds is never freed.
        waited, timeout = monotonic() - self._started, CLOSING_SECONDS if is_finalizing() else _longest_wait.get(inf)
        if self._patience.timeout is not None:
            timeout = min(timeout, self._patience.timeout)
        if waited >= timeout and not in_background():
            raise _contended(
                f"waited {timeout:g} s for {self._what}; another thread or process holds it, and may have been stopped"
            )
        if waited > HANDLERS_WAIT_SECONDS and is_uninterrupted():
            run_postponed_handlers()
        # About a tenth of the time so far, which bounds both the delay and the work. The jitter is from the system,
        # because forked workers would draw the same pseudo-random numbers.
        rest(min(LONGEST_PAUSE, SHORTEST_PAUSE + waited / 10) * (0.5 + os.urandom(1)[0] / 255))


class Retries:
    """For a step that is done again because others got in between. Call `count` once in each round."""

    def __init__(self, patience: Patience, what: str) -> None:
        self._patience, self._what, self._count, self._started = patience, what, 0, 0.0

    def count(self) -> None:
        _require_not_stopped()
        self._count += 1
        if self._count == 1:
            self._started = monotonic()
        elif self._count >= LEAST_RETRIES:
            timeout = None if in_background() else self._patience.timeout
            if (spent := monotonic() - self._started) >= (RETRY_SECONDS if timeout is None else timeout):
                raise _contended(
                    f"gave up {self._what} after {self._count:,} tries in {spent:.1f} s: others kept getting in between"
                )


@holding
def turn(owner: object, what: str, patience: Patience) -> Iterator[None]:
    """Keeps the other threads of this process out of `owner`. Unlike a threading.Lock, a fork cannot leave it held."""
    subject, wait = id(owner), Wait(patience, what)
    if is_claimed(subject):
        raise reentered(what)
    while True:
        # Each claims before it looks, so of two that come together at least one sees the other.
        with Claim(subject):
            if not is_claimed_by_another(subject):
                yield
                return
        wait.pause()


def let_others_run() -> None:
    """For a long loop in compiled code: any call of Python lets other threads and signal handlers run."""
