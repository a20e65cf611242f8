"""Keeping up with the map, and changing it when this node is back or another is dead."""

import time
from collections.abc import Mapping

from keyrange.cluster.members.enrolment import Enrolment
from keyrange.cluster.members.healing import nodes_to_replace, replace_nodes
from keyrange.cluster.members.watch import FRESH_SECONDS, NodeWatch
from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.duties.errand import Errand
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.status import ask_nodes


class Attending(Duty):
    """A `dead_after` of 0 takes no node for dead."""

    def __init__(self, post: Post, enrolment: Enrolment, watch: NodeWatch, dead_after: float) -> None:
        self._post, self._enrolment, self._watch, self._dead_after = post, enrolment, watch, dead_after
        self._errand = Errand("keyrange membership")

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        self._watch.ask(self._enrolment.view.names())
        if self._errand.is_idle():
            self._errand.start(self._attend)

    def _attend(self) -> None:
        started = time.monotonic()
        try:
            self._enrolment.refresh()
        except Exception:
            self._watch.start_over()
            raise
        view = self._enrolment.view
        if time.monotonic() - started > FRESH_SECONDS:
            self._watch.start_over()
        elif self._dead_after and self._post.name in view.node_map.nodes:
            reports, dead = self._watch.reports(), self._watch.silent_for(self._dead_after)
            going = nodes_to_replace(view.node_map, reports, dead)
            # They are asked once more, since one may have come back and joined within the last second.
            if going and not ask_nodes(self._post.link, going):
                replace_nodes(self._post.registry, view, going, reports.keys())

    def close(self) -> None:
        pass
