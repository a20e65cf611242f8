"""Taking nodes that stay silent off the map, so that the others rebuild their copies. Any node may, and all try."""

from collections.abc import Mapping, Set

from keyrange.cluster.members.enrolment import ClusterView
from keyrange.cluster.members.roster import ABSENT, Roster, RosterEntry, amend_roster
from keyrange.cluster.nodemap import NodeMap, replace_map
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.registry import Registry
from keyrange.cluster.status import NodeReport
from keyrange.instance.background import logger


def nodes_to_replace(node_map: NodeMap, reports: Mapping[str, NodeReport], dead: Set[str]) -> set[str]:
    """Those of the `dead` that can be taken off the map now."""
    living = [node for node in node_map.nodes if node in reports]
    # Without a majority, the fault may be on this side. And a node of version 0.1.0 cannot start from our checkpoints.
    if len(living) < COPIES or 2 * len(living) <= len(node_map.nodes):
        return set()
    if not all(reports[node].is_upgraded for node in living):
        return set()
    going = {node for node in node_map.nodes if node in dead}
    for shard, holders in enumerate(node_map.holders):
        # The last copy keeps its place until one that has been rebuilt from NATS serves.
        is_served = any(node in reports and reports[node].serves(shard) for node in holders)
        silent = [node for node in holders if node not in reports]
        if silent and not is_served and going.issuperset(silent):
            going.remove(silent[0])
    return going


def replace_nodes(registry: Registry, view: ClusterView, going: Set[str], living: Set[str]) -> None:
    """Changes nothing on the map if another node has done so since `view`."""
    before = view.node_map
    after = before.without(going, living, keeps_silent=True)
    note = RosterEntry(ABSENT, view.revision, before.differences(after))

    def absences(roster: Roster) -> Roster:
        return {node: note for node in going if node not in roster or roster[node].revision <= view.revision}

    roster = amend_roster(registry, absences)
    if all(roster[node].standing == ABSENT for node in going) and replace_map(registry, after, view.revision):
        logger().warning("%s did not answer, so other nodes take over", ", ".join(sorted(going)))
