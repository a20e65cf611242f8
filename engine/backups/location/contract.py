"""A location is a set of named objects. Each appears whole or not at all, and is durable once it has been written."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from keyrange.errors import CorruptionError


class ObjectDamage(CorruptionError):
    """An object of the location is missing, or is not what was written. `name` is the object's."""

    name = ""


def damaged(name: str, what: str) -> ObjectDamage:
    error = ObjectDamage(f"the backup's object {name} {what}")
    error.name = name
    return error


class Location(Protocol):
    """Names have `/` between their parts. Threads may share a location, and it keeps working after a fork."""

    address: str
    # How many calls are worth making at once.
    streams: int

    def saving(self) -> AbstractContextManager[object]:
        """A guard for the length of a save."""

    def without_savers(self) -> AbstractContextManager[bool]:
        """A guard that gives True if no save is under way, and then keeps them out. Only a folder can know that."""

    def put(self, name: str, data: bytes) -> None: ...

    def create(self, name: str, data: bytes) -> bool:
        """As `put`, unless the name is taken. Returns whether it was free. Of callers that race, one wins."""

    def get(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        """The object, or as much of the span as it has. Raises ObjectDamage if it is missing."""

    def sizes(self, folder: str, after: str = "") -> Iterator[tuple[str, int]]:
        """The (name, size) of each object below `folder` whose name sorts after `after`, in any order."""

    def delete(self, names: Sequence[str]) -> None:
        """It is no error if some are missing."""
