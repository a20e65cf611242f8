"""Work that a store does by itself, on threads that exist only while there is some."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.errors import ClosedError

if TYPE_CHECKING:
    import logging


def logger() -> "logging.Logger":
    import logging  # Slow to import, and needed only when something has gone wrong.

    return logging.getLogger("keyrange")


class Worker:
    """Runs `work` once more after each `wake`. A failure is logged and given to `on_failure`."""

    def __init__(self, name: str, on_failure: Callable[[Exception], None]) -> None:
        self._name, self._on_failure = name, on_failure
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._work: Callable[[], None] | None = None
        self._stopped = False

    def wake(self, work: Callable[[], None]) -> None:
        with self._lock:
            if self._stopped:
                return
            self._work = work
            if self._thread is None:
                # A daemon: being cut off at exit is as safe as being killed, and exit should not wait.
                thread = threading.Thread(target=self._run, name=f"keyrange {self._name}", daemon=True)
                try:
                    thread.start()
                except RuntimeError:
                    return  # The interpreter is exiting or out of threads; writers then do the work.
                self._thread = thread

    def wait(self) -> None:
        while (thread := self._thread) is not None:
            thread.join()

    def stop(self) -> None:
        with self._lock:
            self._stopped, self._work = True, None
        self.wait()

    def _run(self) -> None:
        while True:
            with self._lock:
                work, self._work = self._work, None
                if work is None:
                    self._thread = None
                    return
            try:
                work()
            except ClosedError:
                pass
            except Exception as error:
                logger().error("background %s failed", self._name, exc_info=True)
                error.add_note(f"This happened in a background {self._name}; the call that raises it did nothing.")
                self._on_failure(error)
