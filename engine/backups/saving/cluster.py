"""Saving a cluster. One replica of each shard makes that shard's objects, and this process only passes them on."""

from functools import partial

from keyrange.backups.nodes import Nodes
from keyrange.backups.point import Contents, SavedPart
from keyrange.backups.saving.parts import problems_in
from keyrange.backups.saving.sender import Sender
from keyrange.backups.saving.source import Basis, SavingSource, SentStore
from keyrange.compaction.compactor import Progress
from keyrange.encoding.expiry import wall_clock
from keyrange.host.patience import Patience
from keyrange.maintenance.verify import inside
from keyrange.shards.home import ShardMap, shard_name


class ClusterSource(SavingSource):
    folder, is_sharded = 0, True

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self.identity, self.patience = nodes, nodes.identity(), Patience()

    def send(self, sender: Sender, basis: Basis, progress: Progress | None) -> SentStore:
        parent, time, sent = basis.parent, wall_clock(), dict[str, SavedPart]()
        earlier, unusable = (parent.contents.parts, parent.unusable) if parent else ({}, set[str]())

        def send_shard(shard: int) -> None:
            name = shard_name(shard)
            sent[name] = self._nodes.send_shard(shard, sender.point, sender.send, earlier.get(name), unusable)

        for shard in range(self._nodes.shards):
            # Only the replica knows how much it will send, so progress is counted in shards.
            sender.plan(partial(send_shard, shard), 1)
        sender.run(progress)
        parts = dict(sorted(sent.items()))
        problems = [each for name, part in parts.items() for each in inside(name, list(problems_in(part)))]
        return SentStore(Contents(parts, tuple(ShardMap(len(parts))), is_cluster=True), problems, time)
