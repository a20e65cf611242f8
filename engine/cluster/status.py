"""Asking nodes and streams how far they are. Pickles made by version 0.1.0 look for ReplicaStatus here."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import CATCHING_UP, DOWN, MISSING, SERVING, STARTING, ReplicaStatus
from keyrange.cluster.streaminfo import leaders_info

ANSWER_SECONDS = 2
# The request for a whole NodeReport. Version 0.1.0 sends an empty one, and answers any with a list of its replicas.
FULL_REPORT = b"report"


class NodeReport(NamedTuple):
    """What a node says of itself: its replicas by shard, and the `revision` of the map that it goes by."""

    replicas: dict[int, dict[str, Any]]
    is_upgraded: bool = True
    revision: int = 0

    def encode_for(self, request: bytes) -> bytes:
        listed = list(self.replicas.values())
        return json.dumps({"replicas": listed, "revision": self.revision} if request else listed).encode()

    @classmethod
    def decode(cls, answer: bytes) -> "NodeReport":
        said = json.loads(answer)
        if isinstance(said, list):
            return cls({replica["shard"]: replica for replica in said}, False)
        return cls({replica["shard"]: replica for replica in said["replicas"]}, True, said["revision"])

    def status_of(self, shard: int) -> str:
        return str(self.replicas.get(shard, {}).get("status", MISSING))

    def serves(self, shard: int) -> bool:
        return self.status_of(shard) == SERVING

    def is_failing(self, shard: int) -> bool:
        """Whether its copy neither serves nor is on its way there."""
        return self.status_of(shard) not in (MISSING, STARTING, CATCHING_UP, SERVING)


async def reports_of(link: Link, nodes: Iterable[str], seconds: float) -> dict[str, NodeReport]:
    async def ask(node: str) -> None:
        with suppress(*PASSING):
            reply = await link.client.request(link.names.subject("node", node), FULL_REPORT, seconds)
            reports[node] = NodeReport.decode(reply.data)

    reports: dict[str, NodeReport] = {}
    await asyncio.gather(*map(ask, set(nodes)))
    return reports


def ask_nodes(link: Link, nodes: Iterable[str]) -> dict[str, NodeReport]:
    """The report of each node that answers."""
    return link.run(lambda: reports_of(link, nodes, ANSWER_SECONDS), "cannot reach the nodes")


def replica_statuses(link: Link, node_map: NodeMap, others: Iterable[str] = ()) -> list[ReplicaStatus]:
    async def last_of(shard: int) -> int | None:
        try:
            return int((await leaders_info(link.client, link.names.stream(shard), ANSWER_SECONDS))["state"]["last_seq"])
        except PASSING:
            return None

    async def lasts() -> list[int | None]:
        return await asyncio.gather(*map(last_of, range(len(node_map.holders))))

    ends = link.run(lasts, "cannot reach the streams")
    return statuses_from(node_map, ask_nodes(link, [*node_map.nodes, *others]), ends)


def statuses_from(
    node_map: NodeMap, reports: Mapping[str, NodeReport], ends: Sequence[int | None]
) -> list[ReplicaStatus]:
    """`ends` are the streams' last sequences."""
    statuses = []
    for shard, (holders, last) in enumerate(zip(node_map.holders, ends, strict=True)):
        for node in sorted({*holders, *(node for node, report in reports.items() if shard in report.replicas)}):
            report = reports.get(node)
            replica = {} if report is None else report.replicas.get(shard, {})
            applied = replica.get("applied")
            lag = None if applied is None or last is None else max(0, last - applied)
            said = DOWN if report is None else report.status_of(shard)
            statuses.append(status := ReplicaStatus(shard, node, said, applied, lag, node not in holders))
            status.differences, status.is_nats_full = tuple(replica.get("differences", ())), replica.get("full", False)
    return statuses
