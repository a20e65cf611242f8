"""Where the backups go, and a saver in a process of its own, as `engine backups save --every` would be."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import keyrange
from keyrange.tools.bench.plan import FULL_ROWS, Plan
from keyrange.tools.bench.processes import process_pool


class Place(NamedTuple):
    kind: str
    address: str
    options: dict[str, Any]

    def backups(self, name: str) -> "keyrange.Backups":
        return keyrange.Backups(f"{self.address}/{name}", **self.options)


def one_second(plan: Plan) -> float:
    """A small run keeps the shape of the work, and shortens its pauses."""
    return max(0.02, min(1.0, plan.rows / FULL_ROWS))


def _save_until(backups: "keyrange.Backups", path: Path, pause: float, stop: Path) -> int:
    sent, is_last = 0, False
    with keyrange.open(path, readonly=True) as store:
        while not is_last:
            started, is_last = time.monotonic(), stop.exists()
            sent += backups.save(store).bytes_sent
            time.sleep(max(0.0, started + pause - time.monotonic()))
    return sent


@contextmanager
def saving(backups: "keyrange.Backups", path: Path, pause: float) -> Iterator["Future[int]"]:
    """Saves that often, and once more after the block. Then gives the bytes that were sent."""
    with process_pool(1) as pool:
        pool.submit(repr, backups).result()  # So that it has started, and made its imports.
        sent = pool.submit(_save_until, backups, path, pause, stop := path.with_name(f"{path.name}.stop"))
        try:
            yield sent
        finally:
            stop.touch()
        sent.result()
