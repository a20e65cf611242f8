"""Which steps are due, from the manifest and a Situation.

A region's newest few files are *merged* when there are enough of them, which keeps lookups short. All its files are
*folded* into new volumes when that wins enough for what it writes.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import cache
from math import inf, isqrt
from typing import NamedTuple

from keyrange.compaction.claims import Claimed
from keyrange.compaction.step import Part, Step, fold_of, in_groups, part_of
from keyrange.meta.manifest import Manifest, Region

# No merge is started for this many files or fewer, which are cheap to read through; only dead bytes override that.
MERGE_WIDTH = 4
# Beyond about this many segments in a region, they are merged even if their sizes are far apart.
MAX_SEGMENTS = 10
# While a large table is being written to, its merges are wider, up to this. A lookup then asks up to twice as many.
WIDEST_MERGE = 12
# Beyond this many files in a region, whoever adds one helps to merge them.
STALL_FILES = 32
# The share of a region that must be dead for a fold: while it is written to, once it has settled, and if room is short.
DEAD_WHILE_BUSY, DEAD_ONCE_SETTLED, DEAD_IF_SHORT = 0.5, 0.1, 0.03
# The same for the share of a file that no region lists any more, before the rest is moved out of it.
UNLISTED_WHILE_BUSY, UNLISTED_ONCE_SETTLED, UNLISTED_IF_SHORT = 0.8, 0.2, 0.1
EVACUATIONS_AT_ONCE = 4
# Small neighbours are folded together once there are more regions than the first number, plus the second per volume.
SPARE_REGIONS, REGIONS_PER_VOLUME = 256, 16


class Sizes(NamedTuple):
    """The thresholds that follow from the size of a volume. `step` is how much of one table a step takes in."""

    volume: int
    step: int

    @property
    def large(self) -> int:
        """A table or a tenant of this size shares no region."""
        return self.volume // 4

    @property
    def least(self) -> int:
        """Fewer bytes than this are not worth a file, or a step, of their own."""
        return max(self.volume // 128, min(self.large, 16 << 10))

    @property
    def oversize(self) -> int:
        return 2 * self.volume


class Situation(NamedTuple):
    """What decides, beside the manifest. `room` is how much a step may take of the disk."""

    sizes: Sizes
    room: float = inf
    short: bool = False
    settled: Container[Region] = ()
    claims: Sequence[Claimed] = ()
    bulky: Container[Region] = ()  # Those of tables whose rows are so large that more files cost a read little.


def first_to_merge(sizes: Sequence[int], lowest: int, width: int = MERGE_WIDTH) -> int | None:
    """The index of the first file to merge with all newer ones, from `lowest` on; None for no merge."""
    # A segment joins the newer ones only if together they are about its size or more, so a byte is rewritten a
    # logarithmic number of times.
    first, newer = len(sizes) - 1, sizes[-1]
    while first > lowest and (
        sizes[first - 1] <= 1.5 * newer or first - lowest > width + MAX_SEGMENTS - 2 * MERGE_WIDTH
    ):
        first -= 1
        newer += sizes[first]
    return first if len(sizes) - first > width else None


def floors(manifest: Manifest, claims: Sequence[Claimed] = ()) -> dict[int, int]:
    """By region, how many of its oldest files a merge must leave alone, as they are damaged or being merged."""
    found: dict[int, int] = {}

    def raise_above(index: int, files: Container[int]) -> None:
        for place, file in enumerate(manifest.files_in(index)):
            if file in files:
                found[index] = max(found.get(index, 0), place + 1)

    for damage in manifest.damage:
        for index in manifest.span(damage.table) if damage.table else manifest.under(b""):
            raise_above(index, (damage.file,))
    for claim in claims:
        for index in range(manifest.span(claim.start[0]).start, manifest.span(claim.stop[0]).stop):
            if manifest.start(index) < claim.stop and claim.start < manifest.start(index + 1):
                raise_above(index, claim.files)
    return found


def steps_due(manifest: Manifest, situation: Situation) -> list[Step]:
    """In no order. Taking one may outdate others."""
    floor, folds, merges, taken = floors(manifest, situation.claims), [], [], set()
    widths = _merge_widths(manifest, situation.sizes)
    for index, region in enumerate(manifest.regions):
        if not region.files:
            continue
        foldable = index not in floor and _is_worth_folding(region, situation)
        if foldable and Step((fold := part_of(manifest, index),)).room_needed <= situation.room:
            folds.append(fold)
            taken.add(index)
        elif (first := _first_of_merge(region, floor.get(index, 1), widths, situation)) is not None:
            merges.append(part_of(manifest, index, first))
            taken.add(index)
    steps = in_groups(folds, situation.sizes.step) + in_groups(merges, situation.sizes.step)
    if situation.short:
        return _freeing_room(manifest, situation, steps, floor)
    steps += _evacuations(manifest, situation, taken)
    steps += _gatherings(manifest, situation.sizes, taken | floor.keys())
    return [step for step in steps if step.room_needed <= situation.room]


def _freeing_room(manifest: Manifest, situation: Situation, steps: list[Step], floor: Container[int]) -> list[Step]:
    """Of `steps`, and of those that move rows out of files, the ones to take when the disk is short.

    A step frees only the files that no other region lists. One that writes more than that is taken only if nothing
    better is due, and if it leaves room to move out of the files that it has left partly dead.
    """
    users: dict[int, list[int]] = {}
    for index, region in enumerate(manifest.regions):
        for file in region.files:
            users.setdefault(file, []).append(index)

    def pays(step: Step) -> bool:
        uses = Counter(file for part in step.parts for file in part.files)
        freed = sum(manifest.facts[file].size for file, count in uses.items() if count == len(users[file]))
        return freed + situation.sizes.large >= step.writes and 2 * freed >= step.writes

    @cache
    def with_all_that_share(file: int) -> Step | None:
        whole = fold_of(manifest, users[file])
        return None if whole.writes > 2 * situation.sizes.step or any(each in floor for each in users[file]) else whole

    paying = list(_evacuations(manifest, situation, set()))
    for step in steps:
        if pays(step):
            paying.append(step)
            continue
        whole = with_all_that_share(step.parts[0].files[0]) if step.is_fold else None
        if whole and pays(whole) and whole.wins >= DEAD_IF_SHORT * whole.reads:
            paying.append(whole)
    return [step for step in paying if step.room_needed <= situation.room] or [
        step for step in steps if step.room_needed + 3 * situation.sizes.step <= situation.room
    ]


def _merge_widths(manifest: Manifest, sizes: Sizes) -> dict[bytes, int]:
    """For each table that spans regions, a width with which a row is merged about once before it is folded.

    A fold comes after about as many flushes as the table has half volumes, so that is the square root of their number.
    """
    tables = Counter[bytes]()
    for region in manifest.regions:
        if region.start[1] and region.sizes:
            tables[region.start[0]] += max(region.sizes)
    return {key: min(max(MERGE_WIDTH, isqrt(2 * size // sizes.volume)), WIDEST_MERGE) for key, size in tables.items()}


def _is_worth_folding(region: Region, situation: Situation) -> bool:
    sizes, size, settled = situation.sizes, region.size, region in situation.settled
    newer = size - region.sizes[0]
    if situation.short and region.dead >= max(DEAD_IF_SHORT * size, sizes.least // 4):
        return True
    if region.dead >= max((DEAD_ONCE_SETTLED if settled else DEAD_WHILE_BUSY) * size, sizes.least):
        return True
    if region.sizes[0] > sizes.oversize:
        # A file from `compact` or format 1 is cut up before the merges over it outgrow a step, or once the dead bytes
        # that are certainly in it would fill much of a volume.
        return newer - min(region.dead, newer // 2) >= sizes.oversize or region.dead - newer >= sizes.large
    width = WIDEST_MERGE if region in situation.bulky else MERGE_WIDTH
    return newer >= region.sizes[0] and (len(region.files) > width or newer >= sizes.oversize)


def _first_of_merge(region: Region, lowest: int, widths: dict[bytes, int], situation: Situation) -> int | None:
    if len(region.files) - lowest < 2:
        return None
    # Where a fold is not worth its cost, or cannot be made, the dead bytes among the segments can still be won.
    mostly_dead = region.dead >= max(situation.sizes.least, sum(region.sizes[lowest:]) // 2)
    if mostly_dead and (situation.short or region in situation.settled):
        return lowest
    width = MERGE_WIDTH if region in situation.settled else widths.get(region.start[0], MERGE_WIDTH)
    return first_to_merge(region.sizes, lowest, WIDEST_MERGE if region in situation.bulky else width)


def moving_out(manifest: Manifest, file: int, most: int) -> list[Step]:
    """The steps that copy what still counts of a file to new ones, after which it is deleted."""
    groups: list[list[Part]] = [[]]
    size, in_one = 0, is_damaged(manifest, file)
    for index, region in enumerate(manifest.regions):
        if file in region.files:
            part = part_of(manifest, index, place := region.files.index(file), place + 1)
            # A damaged range is copied as it is, and so only once.
            if groups[-1] and size + part.size > 2 * most and not in_one:
                groups.append([])
                size = 0
            groups[-1].append(part)
            size += part.size
    unlisted = max(0, manifest.facts[file].body - sum(part.size for group in groups for part in group))
    return [Step(tuple(group), unlisted // len(groups)) for group in groups]


def is_damaged(manifest: Manifest, file: int) -> bool:
    return any(each.file == file for each in manifest.damage)


def _wins_by_moving(manifest: Manifest, file: int) -> bool:
    """A damaged range keeps its dead parts when it is copied, and nothing can be found behind a damaged trailer."""
    return all(each.table and len(manifest.span(each.table)) == 1 for each in manifest.damage if each.file == file)


def _evacuations(manifest: Manifest, situation: Situation, taken: set[int]) -> Iterator[Step]:
    listed, busy, excluded = Counter[int](), set[int](), {file for claim in situation.claims for file in claim.files}
    for index, region in enumerate(manifest.regions):
        for file, size in zip(region.files, region.sizes, strict=True):
            listed[file] += size
        if index in taken:
            excluded.update(region.files)
        elif region not in situation.settled:
            busy.update(region.files)
    found = 0
    for file, facts in sorted(manifest.facts.items(), key=lambda each: listed[each[0]] / max(1, each[1].body)):
        share = UNLISTED_IF_SHORT if situation.short else UNLISTED_WHILE_BUSY if file in busy else UNLISTED_ONCE_SETTLED
        enough = max(min(share * facts.body, situation.sizes.volume), situation.sizes.least)
        if facts.body - listed[file] >= enough and file not in excluded and _wins_by_moving(manifest, file):
            yield from moving_out(manifest, file, situation.sizes.step)
            # Finding a file's regions takes a pass over them all, and only one step is taken before the next look.
            if (found := found + 1) == EVACUATIONS_AT_ONCE:
                return


def _gatherings(manifest: Manifest, sizes: Sizes, taken: set[int]) -> Iterator[Step]:
    if len(manifest.regions) <= SPARE_REGIONS + REGIONS_PER_VOLUME * manifest.size // sizes.volume:
        return
    run: list[Part] = []
    for index, region in enumerate((*manifest.regions, None)):
        joins = region is not None and index not in taken and region.size < sizes.large // 2
        if joins:
            run.append(part_of(manifest, index))
        if not joins or sum(part.size for part in run) >= sizes.volume // 2:
            if sum(bool(part.files) for part in run) > MERGE_WIDTH:
                yield Step(tuple(run))
            run = []
