"""Which copy of each shard a rebuild takes, or why it is too early to say."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from keyrange.cluster.node.losses import LOSS_NOTE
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
        if problems := _problems([(offer, copy) for offer in offers for copy in offer.copies]):
            raise TooFewFoldersError(f"no folder tells its cluster ({problems[0]})")
        raise TooFewFoldersError("none of the folders has been a node's")
    return next(iter(ids))


def make_plan(offers: Sequence[FolderOffer], remains: Remains, terms: RebuildTerms) -> RebuildPlan:
    cluster_id = cluster_id_of(offers)
    # A folder that has copies but no id has damaged papers. It is never taken, but may be the furthest.
    own = [offer for offer in offers if offer.cluster_id in (cluster_id, None)]
    node_map, streams = remains.map_of(cluster_id), remains.streams_of(cluster_id)
    copies: dict[int, Copies] = {}
    for offer in own:
        for copy in offer.copies:
            copies.setdefault(copy.shard, []).append((offer, copy))
    for shard, each in copies.items():
        each.sort(key=partial(_preference, streams.get(shard)))
    count = _shard_count(own, copies, node_map, terms)
    lost = [
        shard
        for shard in range(count or max(copies, default=0) + 1)
        if node_map is None or _has_lost_writes(streams.get(shard), copies.get(shard, []))
    ]
    if not lost:
        raise InvalidInputError("NATS has this cluster with all its streams, so there is nothing to rebuild")
    if terms.nodes is not None and len(offers) < terms.nodes:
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
    if not terms.force:
        _require_proof_of_loss(copies, streams)
        _require_furthest(rebuilt, copies, streams)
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


def _lacks(stream: StreamRemains | None, copy: OfferedCopy) -> bool:
    """Whether the stream lacks a message that the copy has, other than by trimming."""
    return stream is None or copy.is_astray or copy.begun > stream.last


def _has_lost_writes(stream: StreamRemains | None, copies: Copies) -> bool:
    return stream is None or any(_lacks(stream, copy) for _, copy in copies)


def _preference(stream: StreamRemains | None, pair: tuple[FolderOffer, OfferedCopy]) -> tuple[object, ...]:
    """A copy that has what the stream has lost comes before one that has followed the stream since."""
    offer, copy = pair
    return copy.problem is not None, not _lacks(stream, copy), -copy.applied, copy.is_in_doubt, offer.folder


def _lead_over(best: OfferedCopy, copy: OfferedCopy, stream: StreamRemains | None) -> str | None:
    """How a copy that is passed over may have writes that the best one lacks."""
    if not copy.is_known:
        return f"may be further, and {copy.problem}"
    if _lacks(stream, best) != _lacks(stream, copy):
        # Had both followed one history, the copy that the stream agrees with would be the earlier in every way.
        astray, agreeing = (best, copy) if _lacks(stream, best) else (copy, best)
        if agreeing.begun >= astray.begun or agreeing.clock > astray.clock > 0:
            return "has other writes, since one of the two went on after NATS had lost some"
    return f"ends at {copy.applied}, but {copy.problem}" if copy.applied > best.applied else None


def _require_proof_of_loss(copies: dict[int, Copies], streams: dict[int, StreamRemains]) -> None:
    """A copy's note of a loss stays even if NATS has got its right disks back since, and then misleads."""
    for shard, stream in streams.items():
        for offer, copy in copies.get(shard, []):
            if copy.is_astray and copy.begun < stream.first:
                raise InvalidInputError(
                    f"the copy of shard {shard} in {offer.folder} once found that NATS had lost its writes, but the "
                    "stream has been trimmed since, so that cannot be checked. Nothing was changed. If NATS has them "
                    f"again, delete the file {LOSS_NOTE} in that shard's folder and start the nodes. If not, --force "
                    "takes such a copy, and loses the stream's writes since"
                )


def _require_furthest(
    rebuilt: list[RebuiltShard], copies: dict[int, Copies], streams: dict[int, StreamRemains]
) -> None:
    leads = []
    # A stream that is kept has all that any copy has.
    for shard in (each.shard for each in rebuilt if each.folder is not None and not each.is_stream_kept):
        (taken, best), *others = copies[shard]
        found = [(offer, lead) for offer, copy in others if (lead := _lead_over(best, copy, streams.get(shard)))]
        if found:
            told = "".join(f"; the copy in {offer.folder} {lead}" for offer, lead in found)
            leads.append(f"shard {shard}'s best sound copy, in {taken.folder}, ends at {best.applied}{told}")
    if leads:
        raise InvalidInputError(
            f"{'. '.join(leads)}. Nothing was changed, since acknowledged writes could be lost. Save these folders "
            "elsewhere. Then run `engine repair FOLDER/shard-NNN` on a damaged copy, which keeps all that can be read, "
            "and rebuild again; or use --force to lose those writes, also from the folders once their nodes start"
        )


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
