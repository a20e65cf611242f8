"""Work that a store does by itself, on threads that exist only while there is some."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.errors import ClosedError
from keyrange.host.forks import Unforkable
from keyrange.host.patience import Patience, Wait
from keyrange.host.threads import Task, give_way

if TYPE_CHECKING:
    import logging


def logger() -> "logging.Logger":
    with Unforkable():
        import logging  # Slow to import, and needed only when something has gone wrong.

    return logging.getLogger("keyrange")


class Worker(Task):
    """Runs `work` once more after each `wake`. A failure is logged and given to `on_failure`.

    Exit does not wait for it: being cut off is as safe as being killed.
    """

    def __init__(self, name: str, on_failure: Callable[[Exception], None]) -> None:
        self._name, self._on_failure = name, on_failure

    def wait(self, patience: Patience | None = None) -> None:
        wait = Wait(patience or Patience(), f"the background {self._name}")
        while self.is_running_elsewhere:
            wait.pause()

    def cancel(self) -> None:
        """It starts nothing more, and its waits raise ClosedError."""
        self._stop()

    def _perform(self, work: Callable[[], None]) -> None:
        # For log records and debuggers. Before Python 3.13, threading never forgets a thread that it did not start.
        threading.current_thread().name = f"keyrange {self._name}"
        try:
            work()
        except ClosedError:
            pass
        except Exception as error:
            logger().error("background %s failed", self._name, exc_info=True)
            error.add_note(f"This happened in a background {self._name}; the call that raises it did nothing.")
            self._on_failure(error)
        finally:
            vars(threading)["_active"].pop(threading.get_ident(), None)
        give_way()
