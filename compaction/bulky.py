"""Tables of large values, which upkeep rewrites less often.

Asking one more file for a key costs next to nothing beside copying such a value, while a merge copies them all. So
their regions keep more files, and one that has grown too large for a step is split where it stands, and not folded.
"""

from collections.abc import Callable
from contextlib import suppress

from keyrange.compaction.policy import MERGE_WIDTH, Sizes
from keyrange.errors import CorruptionError
from keyrange.keyfile.reader import Range
from keyrange.keyfile.survey import middle_key
from keyrange.meta.generation import Generation, ReplacedError
from keyrange.meta.manifest import Position, Region
from keyrange.meta.revision import Revision, table_edges
from keyrange.meta.storefile import StoreFile, key_bounds

# A table is bulky if its rows have this many bytes on average.
BULKY_ROW = 32 << 10


def _bulky_range(region: Region, stop: Position, file_of: Callable[[int], StoreFile]) -> Range | None:
    """The range that is largest in the region, if that has one table to itself and the table is bulky."""
    table = region.start[0]
    if not region.files or stop > table_edges(table)[1]:
        return None
    with suppress(CorruptionError, ReplacedError):
        file = file_of(max(zip(region.sizes, region.files, strict=True))[1])
        if (entry := file.entry(table)) is not None and entry.detail:
            rows = file.range(entry)
            return rows if 0 < BULKY_ROW * (rows.rows + rows.tombstones) <= rows.live_bytes else None
    return None


def bulky_regions(generation: Generation) -> set[Region]:
    """Of those that have files enough for a merge. The others' files need not be mapped to tell."""
    manifest = generation.manifest
    deep = ((index, region) for index, region in enumerate(manifest.regions) if len(region.files) > MERGE_WIDTH)
    return {region for index, region in deep if _bulky_range(region, manifest.start(index + 1), generation.file)}


def split_if_bulky(revision: Revision, index: int, sizes: Sizes) -> None:
    """Halves the region, and its halves, until none has more than a step should take in."""
    region, stop = revision.regions[index], revision.stop(index)
    if region.size <= sizes.oversize or max(region.sizes) > sizes.oversize:
        return
    if (rows := _bulky_range(region, stop, revision.file)) is None:
        return
    table = region.start[0]
    if (middle := middle_key(rows, *key_bounds(table, region.start, stop))) is not None:
        revision.split((table, middle))
        for half in index + 1, index:
            split_if_bulky(revision, half, sizes)
