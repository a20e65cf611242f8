"""What a client says of the whole cluster: its nodes, and its health."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from keyrange.cluster.link import Link
from keyrange.cluster.members.enrolment import ClusterView
from keyrange.cluster.nodemap import NodeMap, glance_at_map
from keyrange.cluster.replicastatus import DOWN, SERVING
from keyrange.cluster.status import NodeReport, reports_of, statuses_from
from keyrange.errors import UnavailableError
from keyrange.maintenance.health import Health
from keyrange.maintenance.verify import Problem

GLANCE_SECONDS = 1.5


def standings(view: ClusterView, reports: Mapping[str, NodeReport]) -> dict[str, str]:
    def standing(node: str) -> str:
        if view.is_drained(node):
            return "draining" if node in reports else "drained"
        if node not in view.node_map.nodes:
            return "absent"
        return DOWN if node not in reports else "up" if reports[node].is_upgraded else "not upgraded"

    return {node: standing(node) for node in sorted(view.names())}


def examine(link: Link, known: NodeMap) -> tuple[NodeMap, Health]:
    """The newest map to be had, and the health. Replicas serve reads without the bucket, so it can do with `known`."""

    async def look() -> tuple[NodeMap | None, dict[str, NodeReport]]:
        node_map, reports = await asyncio.gather(
            glance_at_map(link, GLANCE_SECONDS), reports_of(link, known.nodes, GLANCE_SECONDS)
        )
        if node_map is None:
            link.doubt(None)
            return None, reports
        return node_map, reports | await reports_of(link, set(node_map.nodes) - set(known.nodes), GLANCE_SECONDS)

    node_map, reports = None, dict[str, NodeReport]()
    with suppress(UnavailableError):
        node_map, reports = link.run(look, "cannot reach NATS")
    found = list(_troubles(node_map or known, reports))
    if node_map is None:
        found.append(("failure", Problem("JetStream does not answer; two of the three NATS servers must run", "")))
    serving = any(report.serves(shard) for report in reports.values() for shard in report.replicas)
    counts = dict(Counter(kind for kind, _ in found))
    return node_map or known, Health([problem for _, problem in found], counts, serving)


def _troubles(node_map: NodeMap, reports: Mapping[str, NodeReport]) -> Iterator[tuple[str, Problem]]:
    for node in node_map.nodes:
        if node not in reports:
            yield "failure", Problem(f"node {node} does not answer", "")
    copies = statuses_from(node_map, reports, [None] * len(node_map.holders))
    for copy in copies:
        where = f"shard {copy.shard} on {copy.node}"
        for tenant in copy.differences:
            yield "damage", Problem(f"{where} differs from the other copies in tenant {tenant!r}", "", tenant)
        if copy.status not in (SERVING, DOWN) and not copy.differences:
            kind = "failure" if reports[copy.node].is_failing(copy.shard) else "backlog"
            yield kind, Problem(f"{where}: {copy.status}", "")
    if any(copy.is_nats_full for copy in copies):
        yield "low_disk", Problem("NATS's store is full, so puts are refused; deletes and drops still work", "")
