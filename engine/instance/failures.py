"""What has gone wrong in background work: for the next caller, and for `health`."""

from keyrange.host.forks import fork_depth
from keyrange.log.journal import Journal


class Failures:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # At most one, with the fork depth of the process that it happened in: a forked child must not raise it.
        self._untold: list[tuple[int, Exception]] = []
        self._last: Exception | None = None
        # By the name of the work, why it failed the last time, unless it has succeeded since.
        self.standing: dict[str, str] = {}

    def tell_next_caller(self, error: Exception) -> None:
        self._untold[:], self._last = [(fork_depth(), error)], error
        self._journal.attention = True

    def hand_back(self, error: Exception) -> None:
        """For background work that writes, and so may have been the next caller in the place of a user."""
        if error is self._last:
            self.tell_next_caller(error)

    def raise_pending(self) -> None:
        self._journal.attention = False
        try:
            depth, error = self._untold.pop()
        except IndexError:
            return
        if depth == fork_depth():
            raise error
