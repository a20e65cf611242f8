"""Work that waits for NATS, kept out of a node's rounds."""

import threading
from collections.abc import Callable


class Errand:
    """Runs one piece of work at a time. A node that stops does not wait for it, since closing the link ends it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def is_idle(self) -> bool:
        """If the last piece of work has failed, this raises its error, once."""
        if self._thread is not None and self._thread.is_alive():
            return False
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        return True

    def start(self, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                self._failure = error

        self._thread = threading.Thread(target=run, name=self._name, daemon=True)
        self._thread.start()
