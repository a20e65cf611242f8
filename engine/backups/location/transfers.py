"""Running calls on background threads, while the caller waits where a signal, a closing or gevent can get in."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Generic, TypeVar

from keyrange.host.guards import GuardStack
from keyrange.host.patience import Patience, Wait
from keyrange.host.threads import give_way, is_stopped
from keyrange.instance.background import Worker

Done = TypeVar("Done")

_is_transferring: ContextVar[bool] = ContextVar("is transferring", default=False)


class _Transfers(Generic[Done]):
    def __init__(self, calls: Iterable[Callable[[], Done]]) -> None:
        self.waiting = deque(enumerate(calls))
        self.ended = deque[tuple[int, Done]]()
        self.failures: list[BaseException] = []

    def make_next(self) -> bool:
        try:
            index, call = self.waiting.popleft()
        except IndexError:
            return False
        self.ended.append((index, call()))
        return True

    def work(self) -> None:
        _is_transferring.set(True)
        try:
            while not (is_stopped() or self.failures) and self.make_next():
                give_way()
        except BaseException as error:
            self.failures.append(error)


def at_once(calls: Iterable[Callable[[], Done]], streams: int) -> Iterator[tuple[int, Done]]:
    """Starts the calls in order, `streams` at a time, and yields the (index, result) of each as it ends.

    The first failure is raised without waiting for the calls under way, so those must be harmless if they end late.
    """
    transfers = _Transfers(calls)
    left = len(transfers.waiting)
    workers = [Worker("transfer", lambda _: None) for _ in range(min(streams, left))]
    with GuardStack() as ending:
        for worker in workers:
            ending.callback(worker.cancel)
            worker.wake(transfers.work)
        wait = None
        while left:
            if transfers.failures:
                raise transfers.failures.pop(0)
            if transfers.ended:
                left, wait = left - 1, None
                yield transfers.ended.popleft()
            # A process that is out of threads, or is exiting, makes the calls itself.
            elif any(worker.is_running_elsewhere for worker in workers) or not transfers.make_next():
                wait = wait or Wait(Patience(), "a transfer")
                wait.pause()


def all_of(calls: Iterable[Callable[[], Done]], streams: int) -> list[Done]:
    """The results of `at_once`, in the order of the calls."""
    results = dict(at_once(calls, streams))
    return [results[index] for index in range(len(results))]


def aside(call: Callable[[], Done]) -> Done:
    """Makes the call on a background thread, unless this is one of `at_once` already."""
    return call() if _is_transferring.get() else all_of([call], 1)[0]
