"""The part of ConnectedStore that looks after the nodes."""

import time
from typing import TYPE_CHECKING

from keyrange.cluster.client.opening import ClusterOpening, left_out
from keyrange.cluster.replicastatus import ReplicaStatus
from keyrange.maintenance.health import Health

if TYPE_CHECKING:
    from keyrange.cluster.members.enrolment import ClusterView
    from keyrange.cluster.nodemap import NodeMap

# However often `health` is polled, the nodes are asked once in this many seconds.
HEALTH_SECONDS = 1
# The counts of nats-py, and what `metrics` calls them.
COUNTS = {"reconnects": "nats_reconnects", "out_msgs": "nats_messages_sent", "in_msgs": "nats_messages_received"}


class NodeControls(ClusterOpening):
    _last_map: "NodeMap"
    # With the monotonic time until which it counts.
    _last_health: tuple[Health, float] | None = None

    def _map(self) -> "NodeMap":
        self._last_map = super()._map()
        return self._last_map

    def _view(self) -> "ClusterView":
        from keyrange.cluster.members.enrolment import read_view
        from keyrange.cluster.registry import Registry

        return read_view(self._link, Registry(self._link))

    def status(self) -> list[ReplicaStatus]:
        """The status of each copy of each shard."""
        from keyrange.cluster.status import replica_statuses

        view = self._view()
        return replica_statuses(self._link, view.node_map, view.names())

    def nodes(self) -> dict[str, str]:
        """By name, whether each node is "up", "not upgraded", "down", "absent", "draining" or "drained".

        One that is down still has its place. An absent one has lost it to others, until it is back.
        """
        from keyrange.cluster.members.overview import standings
        from keyrange.cluster.status import ask_nodes

        view = self._view()
        return standings(view, ask_nodes(self._link, view.names()))

    def drain(self, node: str, timeout: float | None = None, *, force: bool = False) -> None:
        """Takes a node, running or dead, out of the cluster for good. Returns once others serve its shards.

        Raises InvalidInputError if a shard would have fewer than three live copies, unless forced. Raises
        UnavailableError after `timeout` seconds; without one, after an hour, or a minute in which a successor is down.
        The move then goes on, and another call waits for it again.
        """
        from keyrange.cluster.members.draining import drain

        drain(self._link, node, timeout, force)

    def health(self) -> Health:
        """Nodes that are down, copies that fail, lag or differ, and a full NATS. It may be polled.

        It takes at most 3 seconds, and reports a cluster that does not answer instead of raising.
        """
        from keyrange.cluster.members.overview import examine

        self._link.require_open()
        last = self._last_health
        if last is None or time.monotonic() > last[1]:
            self._last_map, health = examine(self._link, self._last_map)
            last = self._last_health = health, time.monotonic() + HEALTH_SECONDS
        return last[0]

    def metrics(self) -> dict[str, float]:
        """This process's messages to and from NATS, and how often it has had to connect again."""
        counts = self._link.client.stats
        return {name: counts[count] for count, name in COUNTS.items()}

    flush = compact = verify = stats = layout = left_out("upkeep of files, which each node does itself")
    reclaim = survey = flush
    reshard = plan_reshard = left_out("a change in the number of shards")
