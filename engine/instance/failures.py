"""What has gone wrong in background work: for the next caller, and for `health`."""

from keyrange.host.forks import fork_depth
from keyrange.log.journal import Journal


class Failures:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # At most one, with the fork depth of the process that it happened in: a forked child must not raise it.
        self._untold: list[tuple[int, Exception]] = []
        # By the name of the work, why it failed the last time, unless it has succeeded since.
        self.standing: dict[str, str] = {}

    def tell_next_caller(self, error: Exception) -> None:
        self._untold[:] = [(fork_depth(), error)]
        self._journal.attention = True

    def raise_pending(self) -> None:
        self._journal.attention = False
        try:
            depth, error = self._untold.pop()
        except IndexError:
            return
        if depth == fork_depth():
            raise error
