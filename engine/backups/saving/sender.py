"""Writing the objects of one point."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from keyrange.backups.location.contract import Location, ObjectDamage
from keyrange.backups.location.transfers import at_once
from keyrange.backups.point import DATA, data_name
from keyrange.compaction.compactor import Progress

# For objects of up to this size, asking whether a save that was cut off has left them costs more than sending them.
WORTH_ASKING = 64 << 10


class Outlet(ABC):
    """Where the objects for the point numbered `point` go. The calls that make them are first gathered by `plan`."""

    def __init__(self, point: int) -> None:
        self.point = point
        self._planned: list[tuple[Callable[[], Any], int]] = []

    def plan(self, call: Callable[[], object], size: int) -> None:
        """`size` is how many of the store's bytes the call sends."""
        self._planned.append((call, size))

    @abstractmethod
    def send(self, name: str, data: bytes) -> int:
        """Returns the object's size."""

    def close(self) -> None:
        """The calls refer back to it, so the files that they map would otherwise wait for a garbage collection."""
        self._planned = []


class Relay(Outlet):
    """For a process that has the files, and hands the objects to one that has the location."""

    def __init__(self, point: int) -> None:
        super().__init__(point)
        self._made: list[tuple[str, bytes]] = []

    def send(self, name: str, data: bytes) -> int:
        self._made.append((name, data))
        return len(data)

    def objects(self) -> Iterator[tuple[str, bytes]]:
        """Makes each call only when the objects of the one before have been taken."""
        for call, _ in self._planned:
            call()
            while self._made:
                yield self._made.pop()


class Sender(Outlet):
    """`run` makes the calls, several at a time."""

    def __init__(self, location: Location, point: int) -> None:
        super().__init__(point)
        self._location = location
        self._left_over: dict[str, int] = {}
        self._sizes: list[int] = []  # A list, since threads add to it.

    @property
    def sent(self) -> int:
        return sum(self._sizes)

    def run(self, progress: Progress | None) -> None:
        done, total = 0, sum(size for _, size in self._planned)
        if total > WORTH_ASKING:
            self._left_over = dict(self._location.sizes(DATA, data_name(self.point, "")))
        for index, _ in at_once((call for call, _ in self._planned), self._location.streams):
            done += self._planned[index][1]
            if progress is not None:
                progress(done, total)

    def send(self, name: str, data: bytes) -> int:
        """An object that an earlier try has left is kept if it reads back the same."""
        with suppress(ObjectDamage):
            if self._left_over.get(name) == len(data) and self._location.get(name) == data:
                return len(data)
        self._location.put(name, data)
        self._sizes.append(len(data))
        return len(data)
