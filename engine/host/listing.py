"""Showing a task's native thread among those of the threading module, which has no public way to do so.

Log records and debuggers then have its name, and a host that joins what `threading.enumerate()` gives can join it.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from sys import is_finalizing

from keyrange.errors import UnavailableError
from keyrange.host.guards import holding
from keyrange.host.patience import Patience, Wait
from keyrange.host.threads import Task


def wait_until_idle(task: Task, name: str, patience: Patience) -> None:
    wait = Wait(patience, f"the background {name}")
    # By the time that Python runs the last finalizers, no other thread can run, so the task would never end.
    while task.is_running_elsewhere and not is_finalizing():
        wait.pause()


class ListedTask(threading.Thread):
    """What `threading.enumerate()` gives for a task's thread. It is never started itself."""

    def __init__(self, task: Task, name: str) -> None:
        super().__init__(name=f"keyrange {name}", daemon=True)
        self._task = task

    def is_alive(self) -> bool:
        return self._task.is_running_elsewhere or self is threading.current_thread()

    def join(self, timeout: float | None = None) -> None:
        with suppress(UnavailableError):
            wait_until_idle(self._task, self.name, Patience(timeout))


def list_as_starting(task: Task, name: str) -> None:
    """Lists the task among the threads that have been started and do not run yet."""
    vars(threading)["_limbo"][task] = ListedTask(task, name)


def unlist_as_starting(task: Task) -> None:
    vars(threading)["_limbo"].pop(task, None)


@holding
def listed_as_running(task: Task, name: str) -> Iterator[None]:
    """Lists the calling thread, which must be the task's own, as running for the length of the block."""
    listed = ListedTask(task, name)
    vars(listed)["_ident"] = ident = threading.get_ident()
    vars(threading)["_active"][ident] = listed
    unlist_as_starting(task)
    try:
        yield
    finally:
        vars(threading)["_active"].pop(ident, None)
