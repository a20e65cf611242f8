"""A step: merging some files of some regions. It publishes by itself, and so frees its inputs at once."""

from collections.abc import Iterable
from typing import NamedTuple

from keyrange.meta.manifest import Manifest, Position

# A step may write this much more than it was estimated to.
ESTIMATE_MARGIN = 1.1
# What a step needs beside its rows: a trailer, a commit of Table.meta and the copy of the manifest.
PUBLISHING = 64 << 10


class Part(NamedTuple):
    """One region's inputs: neighbours in its list, oldest first, with the files `under` them.

    `size` is their bytes in the region, and `dead` about how many of those the merge leaves out.
    """

    start: Position
    stop: Position
    files: tuple[int, ...]
    under: tuple[int, ...]
    size: int
    dead: int


class Step(NamedTuple):
    """Its parts are in order. `frees` is what its inputs hold beyond their parts, and give back if they are deleted."""

    parts: tuple[Part, ...]
    frees: int = 0

    @property
    def is_fold(self) -> bool:
        """Whether nothing lies under its inputs, so that it writes volumes, which need no tombstones."""
        return not any(part.under for part in self.parts)

    @property
    def reads(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def writes(self) -> int:
        return sum(part.size - part.dead for part in self.parts)

    @property
    def room_needed(self) -> int:
        return min(self.reads, int(ESTIMATE_MARGIN * self.writes)) + PUBLISHING

    @property
    def wins(self) -> int:
        return self.frees + sum(part.dead for part in self.parts)


def part_of(manifest: Manifest, index: int, first: int = 0, end: int | None = None) -> Part:
    """The files `first` up to `end` of a region. Only a merge of them all is counted on to win its dead bytes."""
    region = manifest.regions[index]
    files = region.files[first:end]
    dead = region.dead if files == region.files else 0
    return Part(
        region.start, manifest.start(index + 1), files, region.files[:first], sum(region.sizes[first:end]), dead
    )


def fold_of(manifest: Manifest, regions: Iterable[int]) -> Step:
    """The step that takes in all the files of these regions."""
    return Step(tuple(part_of(manifest, index) for index in regions))


def in_groups(parts: list[Part], most: int) -> list[Step]:
    """Steps for these parts. Those of one table go together, up to `most` bytes, so that files are not tiny."""
    groups: list[list[Part]] = []
    size = 0
    for part in parts:
        last = groups[-1][-1] if groups else None
        alike = last and part.start[1] and last.start[0] == part.start[0] and bool(last.under) == bool(part.under)
        # A volume that reached over a region which is left as it is would be listed in two places.
        if not (last and alike and (part.under or last.stop == part.start)) or size + part.size > most:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    return [Step(tuple(group)) for group in groups]
