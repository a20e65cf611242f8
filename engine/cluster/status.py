"""Asking nodes and streams how far they are. Pickles made by version 0.1.0 look for ReplicaStatus here."""

import asyncio
import json
from collections.abc import Iterable
from typing import Any

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import DOWN, MISSING, ReplicaStatus

ANSWER_SECONDS = 2


def ask_nodes(link: Link, nodes: Iterable[str]) -> dict[str, dict[int, dict[str, Any]]]:
    """The replicas, by shard, of each node that answers."""

    async def ask(node: str) -> None:
        try:
            reply = await link.client.request(link.names.subject("node", node), timeout=ANSWER_SECONDS)
        except PASSING:
            return
        answers[node] = {replica["shard"]: replica for replica in json.loads(reply.data)}

    async def ask_all() -> None:
        await asyncio.gather(*map(ask, set(nodes)))

    answers: dict[str, dict[int, dict[str, Any]]] = {}
    link.run(ask_all, "cannot reach the nodes")
    return answers


def replica_statuses(link: Link, node_map: NodeMap, others: Iterable[str] = ()) -> list[ReplicaStatus]:
    async def last_of(shard: int) -> int | None:
        try:
            jetstream = link.client.jetstream(timeout=ANSWER_SECONDS)
            return (await jetstream.stream_info(link.names.stream(shard))).state.last_seq
        except PASSING:
            return None

    async def lasts() -> list[int | None]:
        return await asyncio.gather(*map(last_of, range(len(node_map.holders))))

    ends, answers = link.run(lasts, "cannot reach the streams"), ask_nodes(link, [*node_map.nodes, *others])
    statuses = []
    for shard, (holders, last) in enumerate(zip(node_map.holders, ends, strict=True)):
        for node in sorted({*holders, *(node for node, held in answers.items() if shard in held)}):
            replica = answers.get(node, {}).get(shard) or {"status": MISSING if node in answers else DOWN}
            applied = replica.get("applied")
            lag = None if applied is None or last is None else max(0, last - applied)
            statuses.append(ReplicaStatus(shard, node, replica["status"], applied, lag, node not in holders))
    return statuses
