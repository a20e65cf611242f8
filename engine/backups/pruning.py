"""Deleting old points, and every object that no other point needs. series.py has the rules that make it safe."""

from bisect import bisect_left
from typing import NamedTuple

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.point import DATA, number_in
from keyrange.backups.series import POINTS, Series, Shelf, floor_note, names_to_resend, resend_note
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError
from keyrange.host.patience import Patience, Retries

DELETED_AT_ONCE = 1000


class PruneReport(NamedTuple):
    """How many points were deleted, and the bytes that came free at the location."""

    points: int
    freed: int


def prune(series: Series, cutoff: int, progress: Progress | None) -> PruneReport:
    """Deletes the points from before `cutoff`, in microseconds, but never the newest that can be read."""
    retries = Retries(Patience(), "pruning")
    while (shelf := series.listed()).numbers:
        if (kept := _oldest_kept(series, shelf.numbers, cutoff)) is not None:
            return _delete_before(series, shelf, *kept, progress)
        if series.listed().floor == shelf.floor:
            raise CorruptionError(f"no point at {series.location.address} can be read, so nothing was pruned")
        retries.count()
    return PruneReport(0, 0)


def _oldest_kept(series: Series, numbers: list[int], cutoff: int) -> tuple[int, set[str]] | None:
    """Its number and the names of its objects. It is one that can be read, since it vouches for all later ones."""

    def is_recent(index: int) -> bool:
        # A damaged point counts as being as old as the next that can be read.
        return (point := series.first_readable(numbers[index:])) is None or point.head.time >= cutoff

    first = min(bisect_left(range(len(numbers)), True, key=is_recent), len(numbers) - 1)
    for number in (*numbers[first::-1], *numbers[first + 1 :]):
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
