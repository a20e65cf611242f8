"""How large a run is, and where it happens."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

FULL_ROWS = 2_000_000
EXTRA_SECONDS = 12


class Plan(NamedTuple):
    folder: Path
    rows: int
    rounds: int
    shapes: tuple[str, ...]
    # Of the suite that is running, if it has parts.
    parts: tuple[str, ...]
    # For the suite `search`: a file of documents, and of questions about them.
    questions: Path | None = None

    def scaled(self, count: int, least: int = 1) -> int:
        """`count` is meant for a run of the full size."""
        return max(least, count * self.rows // FULL_ROWS)

    @property
    def tenants(self) -> int:
        return min(1000, self.scaled(1000, least=5))

    @property
    def extra_seconds(self) -> float:
        """How long a figure may take for rounds beyond those asked for."""
        return EXTRA_SECONDS * self.rows / FULL_ROWS

    def with_more_rounds(self, factor: int) -> "Plan":
        """For turns of a few milliseconds."""
        return self._replace(rounds=factor * self.rounds)

    def with_few_rounds(self) -> "Plan":
        """For turns of many seconds."""
        return self._replace(rounds=min(self.rounds, 3))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        finally:
            shutil.rmtree(self.folder / name, ignore_errors=True)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
