"""Creating a cluster's buckets and streams. Any number of nodes may try at once."""

import os
from collections.abc import Callable
from functools import partial

from nats.js import api, errors

from keyrange.cluster.appending import Appender
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Work
from keyrange.cluster.node.papers import Papers
from keyrange.cluster.nodemap import NodeMap, change_map
from keyrange.cluster.protocol import COPIES, REMEMBERED_SECONDS
from keyrange.cluster.registry import Registry
from keyrange.errors import InvalidInputError

DEFAULT_SHARDS = 16
# NATS servers that have only just started need this long to find each other.
FOUNDING_SECONDS = 60


def _ensure(link: Link, stream: str, create: Callable[[], Work[object]]) -> None:
    async def attempt(_: float) -> None:
        try:
            await link.jetstream.stream_info(stream)
        except errors.NotFoundError:
            await create()

    problem = f"cannot create {stream}, which needs {COPIES} NATS servers with JetStream"
    link.insist(attempt, problem, FOUNDING_SECONDS)


def found(link: Link, shards: int | None) -> tuple[Registry, NodeMap]:
    """Creates the cluster, or finds the one that exists. `shards` may be None; otherwise the cluster must match."""
    names, jetstream = link.names, link.jetstream
    _ensure(link, names.bucket_stream, partial(jetstream.create_key_value, bucket=names.cluster, replicas=COPIES))
    registry = Registry(link)
    fresh = NodeMap(os.urandom(8).hex(), [], [[] for _ in range(shards or DEFAULT_SHARDS)])
    node_map, _ = change_map(registry, lambda existing: existing or fresh)
    if shards not in (None, len(node_map.holders)):
        raise InvalidInputError(f"cluster {names.cluster!r} has {len(node_map.holders)} shards, not {shards}")
    # Once a node has joined, all the streams have been made. One that has been lost since must not come back empty.
    if not node_map.nodes:
        _ensure(
            link, f"OBJ_{names.checkpoints}", partial(jetstream.create_object_store, names.checkpoints, replicas=COPIES)
        )
        for shard in range(len(node_map.holders)):
            subject = names.subject("log", shard)
            config = api.StreamConfig(
                name=names.stream(shard),
                subjects=[subject],
                num_replicas=COPIES,
                storage=api.StorageType.FILE,
                discard=api.DiscardPolicy.NEW,
                deny_delete=True,
                duplicate_window=REMEMBERED_SECONDS,
                republish=api.RePublish(src=subject, dest=names.subject("feed", shard)),
            )
            _ensure(link, names.stream(shard), partial(jetstream.add_stream, config))
        for shard in range(len(node_map.holders)):
            # No node of version 0.1.0 has a part in this cluster, so its writes can have deadlines from the start.
            Appender(link, shard, lambda: 0).mark(b"")
    return registry, node_map


def enter(link: Link, papers: Papers, shards: int | None, node: str | None = None) -> tuple[Registry, NodeMap]:
    """Finds or creates the cluster that the folder belongs to, and ties the folder to it."""
    registry, node_map = found(link, shards)
    papers.sign(node_map.id)
    return registry, node_map
