"""Taking a node off the map for good, and waiting for its successors."""

import time
from collections.abc import Iterable, Mapping

from keyrange.cluster.link import Link
from keyrange.cluster.members.enrolment import ClusterView, read_view
from keyrange.cluster.members.roster import DRAINED, RosterEntry, amend_roster
from keyrange.cluster.nodemap import NodeMap, change_map
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.registry import Registry
from keyrange.cluster.status import NodeReport, ask_nodes
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError

POLL_SECONDS = 0.2
# Without a timeout, a drain gives up after the first number of seconds; or once a successor has been down or failing
# for the second, which leaves the nodes the time to replace a dead one.
LONGEST_DRAIN, LONGEST_STANDSTILL = 3600, 60


def _is_live(reports: Mapping[str, NodeReport], node: str, shard: int) -> bool:
    return node in reports and not reports[node].is_failing(shard)


def awaited_holders(holders: list[str], shard: int, reports: Mapping[str, NodeReport], is_forced: bool) -> list[str]:
    """Those that must yet come to serve the shard before a leaving copy can go."""
    awaited = [node for node in holders if node not in reports or not reports[node].serves(shard)]
    if is_forced and len(awaited) < len(holders):
        return [node for node in awaited if _is_live(reports, node, shard)]
    return awaited


def require_copies(
    node: str, after: NodeMap, shards: Iterable[int], reports: Mapping[str, NodeReport], force: bool
) -> None:
    for shard in shards:
        live = sum(_is_live(reports, holder, shard) for holder in after.holders[shard])
        if not live:
            raise InvalidInputError(f"{node!r} cannot be drained: no other node is there to serve shard {shard}")
        if live < COPIES and not force:
            raise InvalidInputError(
                f"draining {node!r} would leave shard {shard} with {live} of {COPIES} live copies, so nothing was "
                "changed; start another node first, or force the drain"
            )


def drain(link: Link, node: str, timeout: float | None, force: bool) -> None:
    if timeout is not None and not timeout >= 0:
        raise InvalidInputError(f"timeout must be 0 or more seconds, not {timeout}")
    deadline = time.monotonic() + (LONGEST_DRAIN if timeout is None else timeout)
    registry = Registry(link)
    note = _take_off(link, registry, node, force)
    moving_at, problem = time.monotonic(), ""
    while True:
        try:
            view = read_view(link, registry)
            reports = ask_nodes(link, view.node_map.nodes)
        except UnavailableError as error:
            problem = str(error)
        else:
            if node in view.node_map.nodes and view.revision > note.revision:
                raise UnavailableError(f"{node!r} has joined the cluster again; drain it once more")
            awaited = _awaited_copies(view, note, reports)
            if not awaited:
                return
            if stuck := [(holder, shard) for holder, shard in awaited if not _is_live(reports, holder, shard)]:
                problem = "{}'s copy of shard {} is down or failing; mend that, or force the drain".format(*stuck[0])
            else:
                moving_at, problem = time.monotonic(), "{} does not serve shard {} yet".format(*awaited[0])
        now = time.monotonic()
        if now > deadline or (timeout is None and now > moving_at + LONGEST_STANDSTILL):
            raise UnavailableError(f"the shards of {node!r} are still moving, and will go on ({problem})")
        time.sleep(POLL_SECONDS)


def _awaited_copies(view: ClusterView, note: RosterEntry, reports: Mapping[str, NodeReport]) -> list[tuple[str, int]]:
    holders = view.node_map.holders
    return [
        (node, shard)
        for shard in note.shards
        for node in awaited_holders(holders[shard], shard, reports, note.is_forced)
    ]


def _take_off(link: Link, registry: Registry, node: str, force: bool) -> RosterEntry:
    view = read_view(link, registry)
    if node not in view.names():
        raise NotFoundError(f"the cluster has no node {node!r}; it has {', '.join(view.node_map.nodes)}")
    reports, earlier = ask_nodes(link, view.names()), view.roster.get(node)
    moved = set(reports[node].replicas if node in reports else ())
    if earlier is not None and node not in view.node_map.nodes:
        moved.update(earlier.shards)
        force |= earlier.is_forced

    def without_it(now: NodeMap | None) -> NodeMap:
        before = now or view.node_map
        if node not in before.nodes:
            return before
        if before.nodes == [node]:
            raise InvalidInputError("the last node cannot be drained")
        after = before.without({node}, reports.keys())
        require_copies(node, after, before.shards_of(node), reports, force)
        moved.update(before.differences(after))
        return after

    revision = change_map(registry, without_it)[1]
    note = RosterEntry(DRAINED, revision, sorted(moved), force)
    amend_roster(registry, lambda _: {node: note})
    return note
