"""What every duty of a node is given, and does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from keyrange.cluster.link import Link
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.registry import Registry


class Post(NamedTuple):
    """The node that a duty works for."""

    link: Link
    registry: Registry
    name: str
    folder: Path


class Duty(ABC):
    @abstractmethod
    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        """Must return soon, so it leaves long work to a thread of its own. `replicas` are by shard."""

    @abstractmethod
    def close(self) -> None:
        """Called once the replicas have been told to stop."""
