"""The part of ConnectedStore that looks after the nodes."""

import time
from typing import TYPE_CHECKING

from keyrange.cluster.client.opening import ClusterOpening, left_out
from keyrange.cluster.replicastatus import SERVING, ReplicaStatus
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    from keyrange.cluster.nodemap import NodeMap


DRAIN_POLL_SECONDS = 0.2


class NodeControls(ClusterOpening):
    def status(self) -> list[ReplicaStatus]:
        """The status of each copy of each shard."""
        from keyrange.cluster.status import replica_statuses

        return replica_statuses(self._link, self._map())

    def drain(self, node: str, timeout: float | None = None) -> None:
        """Takes a node, running or dead, out of the cluster. Returns once others serve its shards."""

        from keyrange.cluster.nodemap import change_map
        from keyrange.cluster.registry import Registry

        before = self._map()
        if node not in before.nodes:
            raise NotFoundError(f"the cluster has no node {node!r}; it has {', '.join(before.nodes)}")

        def without_it(now: "NodeMap | None") -> "NodeMap":
            if not (staying := set((now or before).nodes) - {node}):
                raise InvalidInputError("the last node cannot be drained")
            return (now or before).on(staying)

        change_map(Registry(self._link), without_it)
        started = time.monotonic()
        while any(each.status != SERVING and each.node not in before.holders[each.shard] for each in self.status()):
            if timeout is not None and time.monotonic() - started > timeout:
                raise UnavailableError(f"the shards of {node!r} are still moving, and will go on")
            time.sleep(DRAIN_POLL_SECONDS)

    flush = compact = verify = stats = layout = left_out("upkeep of files, which each node does itself")
    reclaim = health = metrics = survey = flush
    reshard = plan_reshard = left_out("a change in the number of shards")
