"""Ending an upgrade from version 0.1.0, by a shard's first MARK.

Only from then do writes have deadlines, and replicas drop duplicates. But nodes of that version stop at it, so it must
wait until none is left.
"""

import time
from collections.abc import Mapping

from keyrange.cluster.members.enrolment import ClusterView, Enrolment
from keyrange.cluster.members.roster import MEMBER
from keyrange.cluster.members.watch import NodeWatch
from keyrange.cluster.node.duties.duty import Duty
from keyrange.cluster.node.duties.errand import Errand
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import SERVING
from keyrange.cluster.status import NodeReport

# Long enough for every node to have been asked, and for a leaving one to see that its successors serve.
STEADY_SECONDS = 2.5


def may_end_upgrade(view: ClusterView, reports: Mapping[str, NodeReport], shard: int) -> bool:
    if not all(report.is_upgraded for report in reports.values()):
        return False
    signed_in = {node for node, each in view.roster.items() if each.standing == MEMBER}
    if not all(node in reports or node in signed_in for node in view.node_map.nodes):
        return False
    # A node that was drained before any of ours started is on no list. It stays for as long as a successor catches up.
    answering = [reports[node] for node in view.node_map.holders[shard] if node in reports]
    return all(report.serves(shard) or report.is_failing(shard) for report in answering)


class UpgradeEnding(Duty):
    def __init__(self, enrolment: Enrolment, watch: NodeWatch) -> None:
        self._enrolment, self._watch, self._errand = enrolment, watch, Errand("keyrange upgrade")
        # By shard, the monotonic time since which nothing has spoken against its mark.
        self._ready_since: dict[int, float] = {}

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        view, reports, now = self._enrolment.view, self._watch.reports(), time.monotonic()
        self._ready_since = {
            shard: self._ready_since.get(shard, now)
            for shard, replica in replicas.items()
            if replica.status == SERVING and (state := replica.state) is not None and not state.clock
            if may_end_upgrade(view, reports, shard)
        }
        due = [replicas[shard] for shard, since in self._ready_since.items() if now > since + STEADY_SECONDS]
        if self._errand.is_idle() and due:
            self._errand.start(lambda: [replica.appender.mark(b"") for replica in due])

    def close(self) -> None:
        pass
