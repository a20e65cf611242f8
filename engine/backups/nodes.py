"""What backups need of a cluster. A connected store provides it, and so this module must stay quick to import."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.abstract import AbstractStore
from keyrange.compaction.compactor import Progress

if TYPE_CHECKING:
    from keyrange.backups.point import BackupPoint, SavedPart
    from keyrange.localstore import LocalStore

# Puts an object, given by its name and its bytes, into the location.
Send = Callable[[str, bytes], object]


class Nodes(ABC):
    """The nodes of one cluster. Threads may share it."""

    @property
    @abstractmethod
    def shards(self) -> int: ...

    @abstractmethod
    def identity(self) -> bytes:
        """Tells the cluster from any other, also from an earlier one of the same name."""

    @abstractmethod
    def send_shard(
        self, shard: int, point: int, send: Send, earlier: "SavedPart | None", unusable: set[str]
    ) -> "SavedPart":
        """Sends what `earlier` lacks of the shard at one moment, after every write that has been finished by now."""

    @abstractmethod
    def require_room(self) -> None:
        """Raises if the cluster has tenants, unless a restore that was cut off has left them."""

    @abstractmethod
    def fill_from(self, store: "LocalStore", point: "BackupPoint", progress: Progress | None) -> None:
        """Copies all tenants of `store`, which is a restore of `point` that it may change."""


class StoreOnNodes(AbstractStore):
    @abstractmethod
    def _nodes(self) -> Nodes:
        """Raises if the store is closed."""


def nodes_of(store: StoreOnNodes) -> Nodes:
    return store._nodes()  # noqa: SLF001
