"""Work that a store does by itself, on threads that exist only while there is some."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.errors import ClosedError
from keyrange.host.forks import Unforkable
from keyrange.host.listing import list_as_starting, listed_as_running, unlist_as_starting, wait_until_idle
from keyrange.host.patience import Patience
from keyrange.host.threads import Task, give_way

if TYPE_CHECKING:
    import logging


def logger() -> "logging.Logger":
    with Unforkable():
        import logging  # Slow to import, and needed only when something has gone wrong.

    return logging.getLogger("keyrange")


class Worker(Task):
    """Runs `work` once more after each `wake`. `on_end` is given its failure, which is also logged, or None.

    Exit does not wait for it: being cut off is as safe as being killed.
    """

    def __init__(self, name: str, on_end: Callable[[Exception | None], None]) -> None:
        self._name, self._on_end = name, on_end

    def wake(self, work: Callable[[], None]) -> None:
        if not self.is_running_elsewhere:
            list_as_starting(self, self._name)
        try:
            super().wake(work)
        finally:
            if self._stopped or not self.is_running_elsewhere:
                unlist_as_starting(self)

    def wait(self, patience: Patience | None = None) -> None:
        wait_until_idle(self, self._name, patience or Patience())

    def cancel(self) -> None:
        """Stops the worker for good: it starts nothing more, and waits in the work under way raise ClosedError."""
        self._stop()
        unlist_as_starting(self)

    def _perform(self, work: Callable[[], None]) -> None:
        with listed_as_running(self, self._name):
            try:
                work()
            except ClosedError:
                pass
            except Exception as error:
                logger().error("background %s failed", self._name, exc_info=True)
                error.add_note(f"This happened in a background {self._name}; the call that raises it did nothing.")
                self._on_end(error)
            else:
                self._on_end(None)
        give_way()
