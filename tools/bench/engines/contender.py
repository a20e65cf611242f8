"""What the benchmark asks of an engine.

A method that returns a `Loop` prepares its keys and handles at once. Only the loop's steps are timed, and they call
the engine directly.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.timing import Loop, are_other_threads_running, wait_while

# A tenant, a key and a value.
Put = tuple[int, bytes, bytes]
# A put if it has a value, or else a scan of so many rows, or else a get.
Step = tuple[int, bytes, bytes | None, int]
Batch = tuple[int, Sequence[Pair]]


class Contender(ABC):
    name: str
    module: str
    # The engine's own object, for the loops that a suite brings along.
    db: Any = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start_empty(self, *, sync: bool = False) -> None:
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.open(sync=sync)

    def reopen(self, *, sync: bool = False) -> None:
        self.close()
        self.open(sync=sync)

    def close(self) -> None:
        if self.db is not None:
            self.db.close()
            self.db = None

    def disk_bytes(self) -> int:
        """Allocated blocks, so that a sparse file is not held against its engine."""
        return sum(entry.stat().st_blocks * 512 for entry in os.scandir(self.folder))

    def is_busy(self) -> bool:
        """Whether a flush or a compaction is running or due."""
        return False

    def expect_writes(self) -> None:  # noqa: B027
        """Undoes, before the clock starts, what the sync after its last turn would cost the engine in this one."""

    def catch_up(self) -> None:
        """Ends a turn of writes, with the clock still running."""
        wait_while(self.is_busy)

    def finish(self) -> None:
        """Returns when all that was written is in the engine's final form, and on the disk."""
        self.flush()
        wait_while(self.is_busy)
        self.sync()

    def rest(self) -> None:
        """Returns when nothing of this engine's would run in another's turn."""
        wait_while(lambda: are_other_threads_running() or self.is_busy())

    def hold_still(self) -> None:  # noqa: B027
        """Until it is reopened, the engine leaves the rows as the writes have left them, even when idle."""

    def reclaim(self) -> None:  # noqa: B027
        """Does now what the engine would do about overwritten rows once it is idle."""

    @contextmanager
    def compacting(self) -> Iterator[None]:
        """Peers compact when they see fit."""
        yield

    @abstractmethod
    def open(self, *, sync: bool) -> None: ...
    @abstractmethod
    def flush(self) -> None:
        """Moves what is in the log to the tables."""

    @abstractmethod
    def sync(self) -> None:
        """Leaves the system no dirty pages to write back."""

    @abstractmethod
    def compact(self) -> None: ...
    @abstractmethod
    def plain(self, answer: Any) -> Any:
        """An answer in the form that all engines share."""

    @abstractmethod
    def loader(self, tenants: Sequence[Sequence[Pair]], prefixed: list[Pair], *, in_order: bool) -> Callable[[], None]:
        """`prefixed` has the same rows as the peers take them. They are durable when the call returns."""

    @abstractmethod
    def gets(self, rows: Sequence[Address]) -> Loop: ...
    @abstractmethod
    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop: ...
    @abstractmethod
    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        """Lists of rows, from each key on."""

    @abstractmethod
    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        """Lists of the rows below each key, which exists."""

    @abstractmethod
    def puts(self, rows: Sequence[Put]) -> Loop: ...
    @abstractmethod
    def batches(self, batches: Sequence[Batch]) -> Loop: ...
    @abstractmethod
    def mix(self, steps: Sequence[Step]) -> Loop: ...
    @abstractmethod
    def delete(self, rows: Sequence[Address]) -> None: ...
    @abstractmethod
    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        """All rows in order, in runs. Each comes with the prefix that its keys lack, compared with a peer's."""
