"""What a save needs of the store that it saves."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from keyrange.backups.location.contract import Location
from keyrange.backups.point import Contents, PointHead
from keyrange.backups.saving.sender import Sender
from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError
from keyrange.host.patience import Patience
from keyrange.maintenance.verify import Problem


class Parent(NamedTuple):
    """The newest point that can be read. `unusable` names those of its objects that the next must not list."""

    head: PointHead
    contents: Contents
    unusable: set[str]


class Basis(NamedTuple):
    """The new point may list the objects of `parent`, and the store must lack no write of `predecessor`.

    With `rechecks_damage`, what was damaged when it was saved is sent again if it is sound now.
    """

    parent: Parent | None
    predecessor: Parent | None
    rechecks_damage: bool


class SentStore(NamedTuple):
    """`problems` are the point's. `set_aside` is damage that only the store may have."""

    contents: Contents
    problems: list[Problem]
    time: int
    set_aside: Iterable[Problem] = ()


class SavingSource(ABC):
    """`identity` and `folder` are a PointHead's `store` and `folder`."""

    identity: bytes
    folder: int
    is_sharded: bool
    patience: Patience

    @abstractmethod
    def send(self, sender: Sender, basis: Basis, progress: Progress | None) -> SentStore:
        """Takes the store as it is now, and sends what the parent lacks."""


def refusal(location: Location, cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"{location.address} {cause}; name another location, or save with take_over (--take-over) "
        "if this store is to take that one's place"
    )
