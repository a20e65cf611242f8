"""What NATS still has of a cluster, and removing an empty one that a new node has founded in its place."""

import time
from base64 import b64decode
from contextlib import suppress
from typing import Any, NamedTuple

from nats.js.errors import NotFoundError as NotInNats

from keyrange.cluster.link import Link
from keyrange.cluster.members.rollcall import is_any_node_running, served_shards
from keyrange.cluster.node.founding import FOUNDING_SECONDS, REBUILD, shards_among
from keyrange.cluster.node.rebuilding.offers import FolderOffer, OfferedCopy
from keyrange.cluster.node.storage.streams import ask, info_of, stream_names
from keyrange.cluster.nodemap import KEY, NodeMap, read_map
from keyrange.cluster.protocol import data_of_mark
from keyrange.cluster.registry import DOUBTING_SECONDS, Registry
from keyrange.cluster.status import ask_nodes
from keyrange.cluster.streaminfo import microseconds
from keyrange.errors import InvalidInputError, NotFoundError


class StreamRemains(NamedTuple):
    """It `is_older` than the bucket if only that has been lost. `last_at` is its last message's timestamp."""

    first: int
    last: int
    is_older: bool = False
    created: int = 0
    last_at: int = 0


class Remains(NamedTuple):
    """`node_map` may be another cluster's. `streams` are by shard."""

    node_map: NodeMap | None
    streams: dict[int, StreamRemains]

    def map_of(self, cluster_id: str) -> NodeMap | None:
        return self.node_map if self.node_map is not None and self.node_map.id == cluster_id else None

    def streams_of(self, cluster_id: str) -> dict[int, StreamRemains]:
        is_other = self.node_map is not None and self.node_map.id != cluster_id
        return {shard: stream for shard, stream in self.streams.items() if stream.is_older or not is_other}


def find_remains(link: Link) -> Remains:
    # Asked twice, since a stream that is taken for lost is replaced.
    names = stream_names(link, FOUNDING_SECONDS)
    time.sleep(DOUBTING_SECONDS / 2)
    names |= stream_names(link, FOUNDING_SECONDS)
    node_map, bucket, streams = None, None, {}
    if link.names.bucket_stream in names:
        bucket = info_of(link, link.names.bucket_stream, FOUNDING_SECONDS)
        with suppress(NotFoundError):
            node_map = read_map(link, Registry(link))[0]
    for shard in shards_among(link, names):
        if (info := info_of(link, link.names.stream(shard), FOUNDING_SECONDS)) is not None:
            is_older = bucket is None or microseconds(info["created"]) < microseconds(bucket["created"])
            state, created = info["state"], microseconds(info["created"])
            last_at = microseconds(state["last_ts"])
            streams[shard] = StreamRemains(max(1, state["first_seq"]), state["last_seq"], is_older, created, last_at)
    return Remains(node_map, streams)


def require_stopped(link: Link, remains: Remains, shards: list[int], *, is_whole_cluster: bool) -> None:
    """Raises if a node runs that has one of the shards; or for the whole cluster, any node."""
    reports = ask_nodes(link, [] if remains.node_map is None else remains.node_map.nodes)
    if running := sorted(node for node, has in reports.items() if is_whole_cluster or has.replicas.keys() & shards):
        raise InvalidInputError(f"stop these nodes first: {', '.join(running)}")
    if served := served_shards(link, shards):
        raise InvalidInputError(f"a node still serves shard {served[0]}; stop it first")
    if is_whole_cluster and is_any_node_running(link):
        raise InvalidInputError("a node still runs; stop it first")


def held_against(link: Link, streams: dict[int, StreamRemains], offer: FolderOffer) -> FolderOffer:
    """Marks the copies whose last message is another than their stream has under that sequence."""

    def is_astray(copy: OfferedCopy) -> bool:
        if copy.shard not in streams:
            return False
        found = ask(link, "MSG.GET", link.names.stream(copy.shard), seq=copy.begun) if copy.timestamp else None
        if found is None:
            return streams[copy.shard].created < copy.lost_at
        return microseconds(found["message"]["time"]) != copy.timestamp

    return offer._replace(copies=[copy._replace(is_astray=is_astray(copy)) for copy in offer.copies])


def require_no_other(link: Link, remains: Remains, cluster_id: str) -> None:
    """Raises if another cluster has the name, unless nobody has ever written to it."""

    def is_written(shard: int, stream: StreamRemains) -> bool:
        found = (ask(link, "MSG.GET", link.names.stream(shard), seq=each) for each in range(1, stream.last + 1))
        return stream.first > 1 or any(
            each is None or data_of_mark(b64decode(each["message"].get("data", ""))) is None for each in found
        )

    own = remains.streams_of(cluster_id)
    if any(is_written(shard, stream) for shard, stream in remains.streams.items() if shard not in own):
        raise InvalidInputError(
            f"NATS has another cluster named {link.names.cluster!r}, which has been written to, so nothing was "
            "changed; rebuild under another name with --cluster"
        )


def clear_away(link: Link, remains: Remains, cluster_id: str) -> None:
    """For a cluster without a map of its own: removes another's streams, and empties the bucket."""
    for shard in remains.streams.keys() - remains.streams_of(cluster_id).keys():
        delete_stream(link, shard)
    bucket = link.names.bucket_stream
    info: Any = ask(link, "INFO", bucket, subjects_filter=">")
    keys = {subject.split(".", 2)[2]: subject for subject in info["state"].get("subjects") or ()}
    # The map goes last, so that a repeat still knows whose the rest is.
    for key in sorted(keys.keys() - {f"leases.{REBUILD}"}, key=lambda each: each == KEY):
        ask(link, "PURGE", bucket, filter=keys[key])


def delete_stream(link: Link, shard: int) -> None:
    async def attempt(_: float) -> None:
        with suppress(NotInNats):
            await link.jetstream.delete_stream(link.names.stream(shard))

    link.insist(attempt, f"cannot delete {link.names.stream(shard)}", FOUNDING_SECONDS)
