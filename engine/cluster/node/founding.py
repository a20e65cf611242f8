"""Creating a cluster's buckets and streams. Any number of nodes may try at once, but only with empty folders."""

import os
import re
from collections.abc import Callable
from functools import partial

from nats.js import api, errors

from keyrange.cluster.appending import Appender
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Work
from keyrange.cluster.members.rollcall import is_any_node_running, served_shards
from keyrange.cluster.node.papers import Papers
from keyrange.cluster.node.storage.objects import objects_stream
from keyrange.cluster.node.storage.streams import stream_names
from keyrange.cluster.nodemap import KEY, NodeMap, change_map, read_map
from keyrange.cluster.protocol import COPIES, REMEMBERED_SECONDS
from keyrange.cluster.registry import HOW_TO_REBUILD, Registry
from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError

DEFAULT_SHARDS = 16
# NATS servers that have only just started need this long to find each other.
FOUNDING_SECONDS = 60
# The subject of the lease that a rebuild holds. Its entry stays, and so shows one that was cut off.
REBUILD = "rebuild"


def _ensure(link: Link, stream: str, create: Callable[[], Work[object]]) -> None:
    async def attempt(_: float) -> None:
        try:
            await link.jetstream.stream_info(stream)
        except errors.NotFoundError:
            await create()

    problem = f"cannot create {stream}, which needs {COPIES} NATS servers with JetStream"
    link.insist(attempt, problem, FOUNDING_SECONDS)


def create_bucket(link: Link) -> Registry:
    names = link.names
    _ensure(link, names.bucket_stream, partial(link.jetstream.create_key_value, bucket=names.cluster, replicas=COPIES))
    return Registry(link, FOUNDING_SECONDS)


def create_object_store(link: Link) -> None:
    create = partial(link.jetstream.create_object_store, link.names.checkpoints, replicas=COPIES)
    _ensure(link, objects_stream(link), create)


def create_stream(link: Link, shard: int, first_sequence: int | None = None) -> None:
    names, subject = link.names, link.names.subject("log", shard)
    config = api.StreamConfig(
        name=names.stream(shard),
        subjects=[subject],
        num_replicas=COPIES,
        storage=api.StorageType.FILE,
        discard=api.DiscardPolicy.NEW,
        deny_delete=True,
        duplicate_window=REMEMBERED_SECONDS,
        republish=api.RePublish(src=subject, dest=names.subject("feed", shard)),
        first_seq=first_sequence,
    )
    _ensure(link, names.stream(shard), partial(link.jetstream.add_stream, config))


def shards_among(link: Link, streams: set[str]) -> set[int]:
    """The shards that have one of these streams."""
    numbers = (int(found[0]) for stream in streams if (found := re.search(r"\d+$", stream)))
    return {shard for shard in numbers if link.names.stream(shard) in streams}


def enter(link: Link, papers: Papers, shards: int | None, node: str | None = None) -> tuple[Registry, NodeMap]:
    """Finds or creates the cluster that the folder belongs to, and ties the folder and the registry to it.

    `shards` may be None; otherwise the cluster must match.
    """
    if papers.damage is not None:
        raise CorruptionError(f"{papers.path} {papers.damage}. If the cluster runs, an empty folder will do too")
    streams, cluster = stream_names(link, FOUNDING_SECONDS), link.names.cluster
    # The map is made before the streams. So with either of these, a missing map has been lost.
    has_existed = papers.cluster_id is not None or bool(shards_among(link, streams))
    if not has_existed and (is_any_node_running(link) or served_shards(link, list(range(shards or DEFAULT_SHARDS)))):
        # Either that node has founded the cluster just now, or it has outlived it.
        has_existed, streams = True, stream_names(link, FOUNDING_SECONDS)
    lost = NotFoundError(
        f"NATS has lost cluster {cluster!r}, and the nodes' folders are its last copy; {HOW_TO_REBUILD}"
    )
    try:
        registry = Registry(link, link.timeout if link.names.bucket_stream in streams else 0) if has_existed else None
    except NotFoundError:
        raise lost from None
    registry = registry or create_bucket(link)
    if registry.get(KEY)[0] is None:
        if has_existed or registry.get(f"leases.{REBUILD}")[0] is not None:
            raise lost
        fresh = NodeMap(os.urandom(8).hex(), [], [[] for _ in range(shards or DEFAULT_SHARDS)])
        change_map(registry, lambda existing: existing or fresh)
    node_map = read_map(link, registry)[0]
    if papers.cluster_id not in (None, node_map.id):
        raise InvalidInputError(
            f"{papers.path} holds another cluster's shards. If NATS has lost that cluster, {HOW_TO_REBUILD}. "
            f"To join the cluster {cluster!r} that NATS has now, give this node another folder"
        )
    if shards not in (None, len(node_map.holders)):
        raise InvalidInputError(f"cluster {cluster!r} has {len(node_map.holders)} shards, not {shards}")
    # Once a node has joined, all the streams have been made. One that has been lost since must not come back empty.
    if not node_map.nodes and papers.cluster_id is None:
        _create_streams(link, len(node_map.holders))
    papers.sign(node_map.id, len(node_map.holders), node)
    registry.tie(node_map.id)
    return registry, node_map


def _create_streams(link: Link, shards: int) -> None:
    create_object_store(link)
    for shard in range(shards):
        create_stream(link, shard)
    for shard in range(shards):
        # No node of version 0.1.0 has a part in this cluster, so its writes can have deadlines from the start.
        Appender(link, shard, lambda: 0).mark(b"")
