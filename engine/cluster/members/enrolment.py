"""A node joining, joining again after an absence, and learning that it has been drained."""

from contextlib import suppress
from typing import NamedTuple

from keyrange.cluster.link import Link
from keyrange.cluster.members.roster import (
    ABSENT,
    DRAINED,
    MEMBER,
    UNSIGNED,
    Roster,
    RosterEntry,
    amend_roster,
    read_roster,
)
from keyrange.cluster.nodemap import NodeMap, change_map, read_map
from keyrange.cluster.registry import HOW_TO_REBUILD, Registry
from keyrange.errors import StorageError, UnavailableError
from keyrange.instance.background import logger

# A leader that has been cut off gives an outdated map for some 10 s. This many in a row take at least 30 s.
OUTDATED_MAPS = 60


class ClusterView(NamedTuple):
    """The map with its revision, and the roster as it was a moment later."""

    node_map: NodeMap
    revision: int
    roster: Roster

    def is_drained(self, node: str) -> bool:
        own = self.roster.get(node)
        if own is None or own.standing == ABSENT or node in self.node_map.nodes:
            return False
        # A map that is older than the note says nothing: the node may have joined since.
        return self.revision >= own.revision

    def names(self) -> set[str]:
        """Those of all the nodes that may be running."""
        return {*self.node_map.nodes, *self.roster}


def read_view(link: Link, registry: Registry) -> ClusterView:
    return ClusterView(*read_map(link, registry), read_roster(registry))


class Enrolment:
    """One thread refreshes `view`, and any may read it."""

    def __init__(self, link: Link, registry: Registry, name: str, *, rejoin: bool) -> None:
        self._link, self._registry, self._name = link, registry, name
        self.view, self._outdated = read_view(link, registry), 0
        if rejoin or not self.view.is_drained(name):
            try:
                self.view = self._join(self.view)
            except StorageError:
                # If NATS is full, it is the running replicas that make room.
                if name not in self.view.node_map.nodes:
                    raise
            self.view = self._sign_in(self.view)

    def refresh(self) -> None:
        view = read_view(self._link, self._registry)
        self._outdated = self._outdated + 1 if view.revision < self.view.revision else 0
        if self._outdated >= OUTDATED_MAPS:
            self._registry.estrangement = f"the cluster's map has gone back, so NATS lost writes; {HOW_TO_REBUILD}"
        if self._outdated:
            raise UnavailableError("NATS gives an earlier map than this node has seen")
        own = view.roster.get(self._name)
        if self._name not in view.node_map.nodes and (own is None or own.standing == ABSENT):
            view = self._join(view)
        self.view = self._sign_in(view)

    def _join(self, view: ClusterView) -> ClusterView:
        before = view.node_map
        now, revision = change_map(self._registry, lambda old: (old or before).on([*(old or before).nodes, self._name]))
        logger().info("node %s has joined cluster %s", self._name, self._link.names.cluster)
        return ClusterView(now, revision, view.roster)

    def _sign_in(self, view: ClusterView) -> ClusterView:
        """Notes this node as a member, and any other of the map that the roster lacks."""

        def amendments(roster: Roster) -> Roster:
            nodes, own = view.node_map.nodes, roster.get(self._name)
            missing = {node: RosterEntry(UNSIGNED, view.revision) for node in nodes if node not in roster}
            # A note of this very revision comes from someone who is about to take the node off the map.
            is_outdated = own is not None and own.standing in (ABSENT, DRAINED) and own.revision < view.revision
            if self._name in nodes and (own is None or own.standing == UNSIGNED or is_outdated):
                missing[self._name] = RosterEntry(MEMBER, view.revision)
            return missing

        if amendments(view.roster):
            with suppress(StorageError):
                return view._replace(roster=amend_roster(self._registry, amendments))
        return view
