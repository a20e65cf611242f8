"""Deleting old points, and every object that no other point needs. series.py has the rules that make it safe."""

from bisect import bisect_left
from itertools import chain
from typing import NamedTuple

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.point import DATA, data_name, number_in
from keyrange.backups.series import POINTS, Series, Shelf, floor_note, names_to_resend, resend_note
from keyrange.backups.timeline import first_to_keep
from keyrange.compaction.compactor import Progress
from keyrange.encoding.expiry import wall_clock
from keyrange.errors import CorruptionError
from keyrange.host.patience import Patience, Retries

DELETED_AT_ONCE = 1000


class PruneReport(NamedTuple):
    """How many points were deleted, and the bytes that came free at the location."""

    points: int
    freed: int


def prune(series: Series, keep: float, progress: Progress | None) -> PruneReport:
    """Deletes the points that are older than `keep` seconds, but never the newest that can be read."""
    retries, freed = Retries(Patience(), "pruning"), _delete_leftovers(series)
    while numbers := (shelf := series.listed()).expected:
        now = wall_clock()
        first = first_to_keep(series, numbers, now - int(min(keep * 1e6, now)), now) if keep else numbers[-1]
        if (kept := _oldest_kept(series, numbers, first)) is not None:
            report = _delete_before(series, shelf, *kept, progress)
            return report._replace(freed=report.freed + freed)
        if series.listed().floor == shelf.floor:
            raise CorruptionError(f"no point at {series.location.address} can be read, so nothing was pruned")
        retries.count()
    return PruneReport(0, freed)


def _delete_leftovers(series: Series) -> int:
    """Those of saves that have failed since the newest point. They may be what has filled a disk."""
    with series.location.without_savers() as is_alone:
        if not is_alone:
            return 0
        shelf = series.newest()
        newest = max(shelf.numbers, default=shelf.floor)
        found = series.location.sizes(DATA, data_name(newest + 1, ""))
        leftovers = {name: size for name, size in found if (number_in(name) or 0) > newest}
        series.location.delete(list(leftovers))
    return sum(leftovers.values())


def _oldest_kept(series: Series, numbers: range, first: int) -> tuple[int, set[str]] | None:
    """Its number and the names of its objects. It is one that can be read, since it vouches for all later ones."""
    for number in chain(range(first, numbers.start - 1, -1), range(first + 1, numbers.stop)):
        try:
            head = series.point(number).head
            return number, {head.base}.union(*(each.names for each in series.contents(head).needed()))
        except ObjectDamage:
            if series.is_pruned(number):
                return None
    return None


def _delete_before(
    series: Series, shelf: Shelf, floor: int, needed: set[str], progress: Progress | None
) -> PruneReport:
    location = series.location
    if floor > shelf.floor:
        location.put(floor_note(floor), b"")
    unneeded = {name: size for name, size in location.sizes(POINTS) if 0 < (number_in(name) or 0) < floor}
    for name, size in location.sizes(DATA):
        if 0 < (number_in(name) or 0) <= floor and name not in needed:
            unneeded[name] = size
    settled = (name for name in names_to_resend(shelf.notes) - needed if (number_in(name) or 0) <= floor)
    unneeded |= dict.fromkeys(
        [*map(resend_note, settled), *(floor_note(each) for each in shelf.floors if each < floor)], 0
    )
    names = list(unneeded)
    for start in range(0, len(names), DELETED_AT_ONCE):
        location.delete(names[start : start + DELETED_AT_ONCE])
        if progress is not None:
            progress(min(len(names), start + DELETED_AT_ONCE), len(names))
    return PruneReport(bisect_left(shelf.numbers, floor), sum(unneeded.values()))
