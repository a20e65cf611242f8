"""Which copy of each shard a rebuild takes, or why it is too early to say."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from keyrange.cluster.node.losses import LOSS_NOTE
from keyrange.cluster.node.rebuilding.comparing import Copies, best_first, has_lost_writes, is_stream_kept, lead_over
from keyrange.cluster.node.rebuilding.offers import FolderOffer
from keyrange.cluster.node.rebuilding.remains import Remains, StreamRemains
from keyrange.cluster.node.rebuilding.report import RebuildTerms, RebuiltShard
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.protocol import COPIES
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError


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
    copies = {shard: best_first(streams.get(shard), each) for shard, each in copies.items()}
    count = _shard_count(own, copies, node_map, terms)
    shards = range(count or max(copies, default=0) + 1)
    lost = [shard for shard in shards if node_map is None or has_lost_writes(streams.get(shard), copies.get(shard, []))]
    if terms.nodes is not None and len(offers) < terms.nodes:
        raise TooFewFoldersError(f"{len(offers)} of {terms.nodes} folders have been offered")
    missing = _missing_nodes(own, node_map)
    # If NATS has gone back, only a folder that is yet to come may show which streams have lost something.
    if terms.nodes is None and not terms.force and (shortfall := _shortfall(shards, copies, node_map, missing)):
        no_loss = "these folders show no loss in NATS, as after a rebuild that went on without them, but "
        raise TooFewFoldersError(shortfall if lost else no_loss + shortfall)
    if not lost:
        raise InvalidInputError("NATS has this cluster with all its streams, so there is nothing to rebuild")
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
        _require_complete(rebuilt, copies, streams, len(offers))
        if missing:
            _require_no_later_messages(rebuilt, copies, streams, missing)
    return RebuildPlan(cluster_id, rebuilt, None if node_map else _new_map(cluster_id, count, own, copies))


def _missing_nodes(offers: list[FolderOffer], node_map: NodeMap | None) -> list[str]:
    """A node that has been replaced has copies too, but old ones. So the nodes are looked for by name."""
    # The map may have gone, or gone back. The folder with the latest write knows the last one.
    latest = max(offers, key=lambda offer: max((copy.clock for copy in offer.copies), default=0))
    missing = {*latest.nodes, *(node_map.nodes if node_map else ())} - {offer.node for offer in offers}
    # Papers of version 0.1.0, and damaged ones, do not tell whose folder it is.
    nameless = sum(offer.node is None and bool(offer.copies) for offer in offers)
    return sorted(missing) if len(missing) > nameless else []


def _shortfall(shards: range, copies: dict[int, Copies], node_map: NodeMap | None, missing: list[str]) -> str | None:
    for shard in shards:
        needed = COPIES if node_map is None else len(node_map.holders[shard])
        if (found := len(copies.get(shard, ()))) < needed:
            return f"shard {shard} has {found or 'none'} of its {needed} copies"
    return f"no folder is known to be that of node {', '.join(missing)}" if missing else None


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


def _require_complete(
    rebuilt: list[RebuiltShard], copies: dict[int, Copies], streams: dict[int, StreamRemains], folders: int
) -> None:
    leads = []
    for order in (each for each in rebuilt if each.folder is not None):
        (taken, best), *others = copies[order.shard]
        lead_of = partial(lead_over, best, stream=streams.get(order.shard), is_kept=order.is_stream_kept)
        if told := "".join(f"; the copy in {offer.folder} {lead}" for offer, copy in others if (lead := lead_of(copy))):
            leads.append(
                f"shard {order.shard} would be taken from {taken.folder}, where it ends at {best.applied}{told}"
            )
    if leads:
        raise InvalidInputError(
            f"{'. '.join(leads)}. Nothing was changed, since acknowledged writes could be lost. Save these folders "
            "elsewhere. If a copy is damaged, run `engine repair FOLDER/shard-NNN`, which keeps all that can be read, "
            "and rebuild again. To leave a copy out, move its FOLDER/shard-NNN away and rebuild with "
            f"--nodes {folders}. To go on as described, give --nodes {folders} --force; that loses what only the other "
            "copies have, also from the folders once their nodes start"
        )


def _require_no_later_messages(
    rebuilt: list[RebuiltShard], copies: dict[int, Copies], streams: dict[int, StreamRemains], missing: list[str]
) -> None:
    """With every folder there, such messages are known to be in no copy, and so were never acknowledged."""
    for order in rebuilt:
        if order.folder is None or order.is_stream_kept or order.shard not in streams:
            continue
        if streams[order.shard].last_at > copies[order.shard][0][1].timestamp > 0:
            raise InvalidInputError(
                f"shard {order.shard}'s stream has later messages than the copy in {order.folder}, and node "
                f"{', '.join(missing)} may have acknowledged them. Nothing was changed. Offer the missing folders, or "
                "add --force to lose those messages"
            )


def _choose(shard: int, copies: Copies, stream: StreamRemains | None, terms: RebuildTerms) -> RebuiltShard:
    folder, applied = next(((offer.folder, copy.applied) for offer, copy in _sound(copies)), (None, 0))
    is_kept = is_stream_kept(stream, copies, applied)
    has_later_writes = stream is not None and not has_lost_writes(stream, copies) and stream.last >= stream.first
    if stream is not None and has_later_writes and not is_kept and not terms.force:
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
