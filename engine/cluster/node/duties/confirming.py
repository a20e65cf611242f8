"""Confirming the cheap writes that have been applied, so that no vote of later replicas can give one up."""

import time
from collections.abc import Mapping

from keyrange.cluster.node.duties.duty import Duty
from keyrange.cluster.node.duties.errand import Errand
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.nodemap import NodeMap

SECONDS = 5


class Confirming(Duty):
    def __init__(self) -> None:
        self._errand, self._due = Errand("keyrange verdicts"), 0.0

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        def cover() -> None:
            for replica, applied in reached:
                replica.verdicts.cover(applied)

        if time.monotonic() >= self._due and self._errand.is_idle():
            reached = [(each, state.applied) for each in replicas.values() if (state := each.state) is not None]
            self._due = time.monotonic() + SECONDS
            self._errand.start(cover)

    def close(self) -> None:
        pass
