"""How large a run is, and where it happens."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

FULL_ROWS = 2_000_000


class Plan(NamedTuple):
    folder: Path
    rows: int
    rounds: int
    shapes: tuple[str, ...]
    # Of the suite `volumes`.
    parts: tuple[str, ...]

    def scaled(self, count: int, least: int = 1) -> int:
        """`count` is meant for a run of the full size."""
        return max(least, count * self.rows // FULL_ROWS)

    @property
    def tenants(self) -> int:
        return min(1000, self.scaled(1000, least=5))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        finally:
            shutil.rmtree(self.folder / name, ignore_errors=True)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
