"""Advancing jobs."""

from collections.abc import Mapping

from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap


class JobStepping(Duty):
    def __init__(self, post: Post) -> None:
        self._post = post

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        pass

    def close(self) -> None:
        pass
