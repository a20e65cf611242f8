"""Which copy of each shard a rebuild takes, or why it is too early to say."""

from collections.abc import Sequence
from typing import NamedTuple

from keyrange.cluster.node.rebuilding.offers import FolderOffer, OfferedCopy
from keyrange.cluster.node.rebuilding.remains import Remains, StreamRemains
from keyrange.cluster.node.rebuilding.report import RebuildTerms, RebuiltShard
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.protocol import COPIES
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError

Copies = list[tuple[FolderOffer, OfferedCopy]]


class TooFewFoldersError(UnavailableError):
    """Others may yet be offered."""


class RebuildPlan(NamedTuple):
    """`new_map` is None if NATS still has the cluster's."""

    cluster_id: str
    shards: list[RebuiltShard]
    new_map: NodeMap | None


def cluster_id_of(offers: Sequence[FolderOffer]) -> str:
    """Folders without a tenant do not count beside others, since they may be of a cluster founded after the loss."""
    signed = [offer for offer in offers if offer.cluster_id is not None]
    deciding = [offer for offer in signed if any(copy.has_tenants for copy in offer.copies)] or signed
    if len(ids := {str(offer.cluster_id): offer.folder for offer in deciding}) > 1:
        raise InvalidInputError(f"these folders are of different clusters: {', '.join(sorted(ids.values()))}")
    if not ids:
        raise TooFewFoldersError("none of the folders has been a node's")
    return next(iter(ids))


def make_plan(offers: Sequence[FolderOffer], remains: Remains, terms: RebuildTerms) -> RebuildPlan:
    cluster_id = cluster_id_of(offers)
    own = [offer for offer in offers if offer.cluster_id == cluster_id]
    node_map, streams = remains.map_of(cluster_id), remains.streams_of(cluster_id)
    copies: dict[int, Copies] = {}
    for offer in own:
        for copy in offer.copies:
            copies.setdefault(copy.shard, []).append((offer, copy))
    for each in copies.values():
        each.sort(key=lambda pair: (pair[1].problem is not None, -pair[1].applied, pair[1].is_in_doubt, pair[0].folder))
    count = _shard_count(own, copies, node_map, terms)
    lost = [
        shard
        for shard in range(count or max(copies, default=0) + 1)
        if node_map is None or _has_lost_writes(streams.get(shard), copies.get(shard, []))
    ]
    if not lost:
        raise InvalidInputError("NATS has this cluster with all its streams, so there is nothing to rebuild")
    if terms.nodes is not None and len(offers) < terms.nodes and not terms.force:
        raise TooFewFoldersError(f"{len(offers)} of {terms.nodes} folders have been offered")
    for shard in lost if terms.nodes is None and not terms.force else ():
        needed = COPIES if node_map is None else len(node_map.holders[shard])
        if (found := len(copies.get(shard, ()))) < needed:
            raise TooFewFoldersError(f"shard {shard} has {found or 'none'} of its {needed} copies")
    if count is None:
        raise InvalidInputError("these folders do not tell how many shards the cluster had; give that with --shards")
    if without := [shard for shard in lost if not _sound(copies.get(shard, [])) and shard not in terms.give_up]:
        problems = [problem for shard in without for problem in _problems(copies.get(shard, []))]
        raise NotFoundError(
            f"there is no sound copy of shard {', '.join(map(str, without))}{''.join(f'; {each}' for each in problems)}"
            ". Nothing was changed. Offer a folder that has one, or have such a shard start empty with --give-up"
        )
    rebuilt = [_choose(shard, copies.get(shard, []), streams.get(shard), terms) for shard in lost]
    return RebuildPlan(cluster_id, rebuilt, None if node_map else _new_map(cluster_id, count, own, copies))


def _shard_count(
    offers: list[FolderOffer], copies: dict[int, Copies], node_map: NodeMap | None, terms: RebuildTerms
) -> int | None:
    told = {len(node_map.holders)} if node_map else {offer.shard_count for offer in offers if offer.shard_count}
    highest = max(copies, default=-1)
    if terms.shards is not None and (told - {terms.shards} or terms.shards <= highest):
        raise InvalidInputError(f"the cluster had {max([highest + 1, *told])} shards or more, not {terms.shards}")
    if told or terms.shards:
        return terms.shards or max(told)
    # Version 0.1.0 did not note the number. With a wrong one, most tenants would be looked for in another shard.
    is_all = terms.nodes is not None and sum(bool(offer.copies) for offer in offers) >= terms.nodes
    is_complete = all(len(copies.get(shard, ())) >= (1 if is_all else COPIES) for shard in range(highest + 1))
    return highest + 1 if copies and is_complete else None


def _sound(copies: Copies) -> Copies:
    return [pair for pair in copies if pair[1].problem is None]


def _problems(copies: Copies) -> tuple[str, ...]:
    return tuple(f"the copy in {offer.folder} {copy.problem}" for offer, copy in copies if copy.problem is not None)


def _has_lost_writes(stream: StreamRemains | None, copies: Copies) -> bool:
    return stream is None or any(copy.applied > stream.last for _, copy in copies)


def _choose(shard: int, copies: Copies, stream: StreamRemains | None, terms: RebuildTerms) -> RebuiltShard:
    folder, applied = next(((offer.folder, copy.applied) for offer, copy in _sound(copies)), (None, 0))
    is_kept = False
    if stream is not None and not _has_lost_writes(stream, copies):
        # It may have acknowledged writes that no copy has, so it stays if the copy can go on with it.
        is_kept = stream.first <= applied + 1
        if not is_kept and stream.last >= stream.first and not terms.force:
            raise InvalidInputError(
                f"shard {shard}'s stream starts at {stream.first}, but its best copy ends at {applied}; offer a later "
                "copy, or use --force to lose the writes since"
            )
    return RebuiltShard(shard, folder, applied, is_kept, _problems(copies))


def _new_map(cluster_id: str, count: int, offers: list[FolderOffer], copies: dict[int, Copies]) -> NodeMap:
    """The shards stay where they are if the folders tell their nodes' names. Otherwise the nodes join one by one."""
    names = {offer.node for offer in offers if offer.copies and offer.node}
    if not names or len(names) < sum(bool(offer.copies) for offer in offers):
        return NodeMap(cluster_id, [], [[] for _ in range(count)])
    holders = [[str(offer.node) for offer, _ in copies.get(shard, [])[:COPIES]] for shard in range(count)]
    return NodeMap(cluster_id, [], holders).on(names)
