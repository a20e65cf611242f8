"""Which of one shard's copies is the best, and what the others may have that it lacks."""

from keyrange.cluster.node.rebuilding.offers import FolderOffer, OfferedCopy
from keyrange.cluster.node.rebuilding.remains import StreamRemains

# The least number of sequences that a new stream leaves out, in case NATS's clock has been set back.
LEAST_GAP = 1_000_000_000

Copies = list[tuple[FolderOffer, OfferedCopy]]


def _lacks(stream: StreamRemains | None, copy: OfferedCopy) -> bool:
    """Whether the stream lacks a message that the copy has, other than by trimming."""
    return stream is None or copy.is_astray or copy.begun > stream.last


def has_lost_writes(stream: StreamRemains | None, copies: Copies) -> bool:
    return stream is None or any(_lacks(stream, copy) for _, copy in copies)


def _can_follow(stream: StreamRemains | None, copies: Copies, copy: OfferedCopy) -> bool:
    """Whether the stream can bring the copy as far as any other is."""
    return stream is not None and not has_lost_writes(stream, copies) and stream.first <= copy.applied + 1


def best_first(stream: StreamRemains | None, copies: Copies) -> Copies:
    """A copy that has what the stream has lost comes before one that has followed the stream since."""

    def rank(pair: tuple[FolderOffer, OfferedCopy]) -> tuple[object, ...]:
        offer, copy = pair
        can_have_all = _can_follow(stream, copies, copy) and not copy.has_gaps
        merits = copy.problem is None, can_have_all, _lacks(stream, copy), copy.applied, not copy.has_gaps
        return *(-each for each in merits), copy.is_in_doubt, offer.folder

    return sorted(copies, key=rank)


def is_stream_kept(stream: StreamRemains | None, copies: Copies, applied: int) -> bool:
    """It may have acknowledged writes that no copy has, so it stays if the copy that is taken can go on with it."""
    return _can_follow(stream, copies, OfferedCopy(0, applied))


def _have_parted(stream: StreamRemains | None, one: OfferedCopy, other: OfferedCopy) -> bool:
    """Whether each may have writes that the other lacks. Otherwise one is only behind."""
    early, late = sorted((one, other), key=lambda copy: (copy.begun, not _lacks(stream, copy)))
    if _lacks(stream, early) and not _lacks(stream, late):
        return True
    if early.begun == late.begun:
        return 0 not in (early.timestamp, late.timestamp) and early.timestamp != late.timestamp
    if early.clock > late.clock > 0:
        return True
    # An earlier rebuild has already decided on a loss that a copy from before it has noted.
    if not early.lost_at or late.begun - early.begun >= LEAST_GAP or not _lacks(stream, late):
        return False
    # The stream may have been put back, or lost, once more since. So it cannot vouch for a copy that has noted nothing.
    return not late.lost_at or late.timestamp > early.lost_at or not _lacks(stream, early)


def lead_over(best: OfferedCopy, copy: OfferedCopy, stream: StreamRemains | None, *, is_kept: bool) -> str | None:
    """How a copy that is passed over may have writes that the best one lacks, and that a kept stream does not bring."""
    if not is_kept:
        if not copy.is_known:
            return f"may be further, and {copy.problem}"
        if _have_parted(stream, best, copy):
            return f"ends at {copy.applied} and may have other writes, if one of the two went on after NATS lost some"
        if copy.applied > best.applied:
            return f"ends at {copy.applied}, but {copy.problem}"
    if best.has_gaps and copy.has_tenants:
        return f"ends at {copy.applied}, but may have rows that a repair has left out of the other"
    return None
