"""Taking a shard's checkpoint when it is due."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import SERVING


class Checkpointing(Duty):
    def __init__(self, post: Post, checkpoint_bytes: int) -> None:
        self._name, self._checkpoint_bytes = post.name, checkpoint_bytes
        # By shard, the sequence and the bytes of the newest checkpoint that this node knows of.
        self._checkpoint_at: dict[int, tuple[int, int]] = {}
        self._thread = ThreadPoolExecutor(1, "keyrange checkpoints")
        self._taking: Future[None] | None = None

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        if self._taking is None or self._taking.done():
            due = next((each for each in replicas.values() if self._is_due(node_map, each)), None)
            self._taking = None if due is None else self._thread.submit(self._checkpoint, node_map, due)

    def _is_due(self, now: NodeMap, replica: Replica) -> bool:
        """Whether the stream has grown enough for this node to take a checkpoint.

        A larger store waits longer. So does each later holder of the shard, which thus steps in only if those before it
        are down.
        """
        holders, state = now.holders[replica.shard], replica.state
        if state is None or replica.status != SERVING or self._name not in holders:
            return False
        sequence, size = self._checkpoint_at.get(replica.shard, (0, 0))
        grown = (state.applied - sequence) * replica.feed.size
        return grown > max(self._checkpoint_bytes, size // 2) * (1 + holders.index(self._name))

    def _checkpoint(self, now: NodeMap, replica: Replica) -> None:
        try:
            newest = replica.checkpoints.newest()
            self._checkpoint_at[replica.shard] = newest["sequence"], newest["bytes"]
            if self._is_due(now, replica) and (state := replica.state) is not None:
                replica.checkpoints.take(state)
        except Exception as error:
            replica.report(error)

    def close(self) -> None:
        self._thread.shutdown()
