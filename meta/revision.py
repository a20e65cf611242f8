"""The next manifest while it is being worked out: new files, and regions split, joined and given other files."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from keyrange.errors import CorruptionError
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import END, Damage, Manifest, Position, Region
from keyrange.meta.names import name_of, past_table
from keyrange.meta.storefile import StoreFile


def table_edges(key: bytes) -> tuple[Position, Position]:
    return (key, b""), (past_table(key), b"")


def with_files(region: Region, shares: Iterable[tuple[int, int]], dead: int) -> Region:
    """The region with these (file, size), less those that have nothing in it."""
    kept = [(file, size) for file, size in shares if size]
    sizes = tuple(size for _, size in kept)
    return Region(region.start, tuple(file for file, _ in kept), sizes, max(0, min(dead, sum(sizes))))


class Revision:
    """Made under the publish lock, from the current generation.

    A file counts in the whole of each region that lists it, and may hold outdated rows outside them. So a region can
    always be split, but two can be joined only if they list the same files.
    """

    def __init__(self, base: Generation) -> None:
        self.base, manifest = base, base.manifest
        self.first_log, self._next_file = manifest.first_log, manifest.next_file
        self.regions = list(base.regions())
        self._starts = [region.start for region in self.regions]
        self.damage = list(manifest.damage)
        self.added: dict[int, StoreFile] = {}
        self.changed_tables: set[bytes] = set()
        self.facts = dict(base.facts())

    def add_file(self, source: str, *, volume: bool, keep_source: bool = False) -> int:
        """Gives a finished, synced file the next number, and returns its id. No region lists it yet."""
        folder, file_id = self.base.folder, self._next_file << 1 | volume
        self._next_file += 1
        # An attempt that never reached its commit may have left a file with this number.
        for leftover in name_of(file_id), name_of(file_id ^ 1):
            if folder.has(leftover):
                folder.remove(leftover)
        (folder.link if keep_source else folder.rename)(source, name_of(file_id))
        self.added[file_id] = file = StoreFile(folder, name_of(file_id))
        self.facts[file_id] = file.facts
        self.changed_tables.update(file.table_keys())
        return file_id

    def file(self, file_id: int) -> StoreFile:
        return self.added.get(file_id) or self.base.file(file_id)

    def stop(self, index: int) -> Position:
        return self._starts[index + 1] if index + 1 < len(self._starts) else END

    def index_at(self, position: Position) -> int:
        return bisect_right(self._starts, position) - 1

    def between(self, start: Position, stop: Position) -> range:
        """The regions that overlap the interval."""
        return range(self.index_at(start), bisect_left(self._starts, stop))

    def has_to_itself(self, key: bytes) -> bool:
        if self._starts[bisect_right(self._starts, (key, b"")) - 1][0] != key:
            return False
        span = self.between(*table_edges(key))
        return (self._starts[span.start], self.stop(span[-1])) == table_edges(key)

    def bytes_in(self, index: int, start: Position, stop: Position) -> int:
        """About how many bytes the region's files have between two positions inside it."""
        region = self.regions[index]
        return sum(self._share(file, start, stop, size) for file, size in zip(region.files, region.sizes, strict=True))

    def split(self, *positions: Position) -> None:
        """Makes regions start at these positions. A table that is split gets regions of its own."""
        for position in positions:
            if position[1]:
                self.split(*table_edges(position[0]))
                self.changed_tables.add(position[0])
            index = self.index_at(position)
            if position != self._starts[index] and position < END:
                self.regions[index : index + 1] = self._halves(self.regions[index], position, self.stop(index))
                self._starts.insert(index + 1, position)

    def _halves(self, region: Region, middle: Position, stop: Position) -> list[Region]:
        left, right = [], []
        for file, size in zip(region.files, region.sizes, strict=True):
            below, above = self._share(file, region.start, middle, size), 1
            with suppress(CorruptionError):
                above = self.file(file).holds_any(middle, stop)
            left.append((file, below))
            right.append((file, above and max(1, size - below)))
        if middle[1] and not region.start[1]:
            left = self.naming_table(middle[0], left)
        dead = region.dead * sum(size for _, size in left) // max(1, region.size)
        return [with_files(region, left, dead), with_files(Region(middle), right, region.dead - dead)]

    def naming_table(self, key: bytes, shares: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """The (file, size) of a spanning table's first region, so changed that it says which table this is.

        Only that region is asked. So the newest file with the table stays listed, even with no row there, unless one
        that has rows there says the same.
        """
        try:
            listed = [
                (place, entry.detail) for place, each in enumerate(shares) if (entry := self.file(each[0]).entry(key))
            ]
        except CorruptionError:
            return [(file, max(1, size)) for file, size in shares]
        kept = [detail for place, detail in listed if shares[place][1]]
        if not listed or kept[-1:] == [listed[-1][1]]:
            return shares
        return [(file, size or int(place == listed[-1][0])) for place, (file, size) in enumerate(shares)]

    def forget_earlier_tables(self, key: bytes) -> None:
        """Unlists, beyond a spanning table's first region, the rows of tables that had its key before a drop."""
        first, *others = self.between(*table_edges(key))
        entries = (self.file(file).entry(key) for file in reversed(self.regions[first].files))
        present = next((entry.detail for entry in entries if entry), b"")
        for index in others:
            region = self.regions[index]
            shares = zip(region.files, region.sizes, strict=True)
            kept = [each for each in shares if (entry := self.file(each[0]).entry(key)) and entry.detail == present]
            if len(kept) < len(region.files):
                self.regions[index] = with_files(region, kept, 0)

    def _share(self, file: int, start: Position, stop: Position, otherwise: int) -> int:
        try:
            return self.file(file).bytes_in(start, stop)
        except CorruptionError:
            return otherwise

    def remove_boundary(self, index: int) -> None:
        """Lets the region before this one reach to its end, with only its own files."""
        del self.regions[index]
        if (start := self._starts.pop(index))[1]:
            self.changed_tables.add(start[0])

    def move_boundary(self, index: int, start: Position) -> None:
        self._starts[index], self.regions[index] = start, self.regions[index]._replace(start=start)

    def join_alike(self, start: Position, stop: Position, *, only_empty: bool = False) -> None:
        """Joins neighbours that list the same files, where the boundary is between the two positions."""
        # Boundaries inside tables go first, since a table keeps its edges for as long as it spans regions.
        for inside in True, False:
            for index in reversed(self.between(start, stop)[1:]):
                left, right = self.regions[index - 1 : index + 1]
                if left.files != right.files or (only_empty and left.files) or bool(right.start[1]) != inside:
                    continue
                if inside or not (left.start[1] or self.stop(index)[1]):
                    sizes = tuple(map(sum, zip(left.sizes, right.sizes, strict=True)))
                    self.regions[index - 1] = left._replace(sizes=sizes, dead=left.dead + right.dead)
                    self.remove_boundary(index)

    def set_aside(self, damage: Damage) -> None:
        if all(damage[:2] != known[:2] for known in self.damage):
            self.damage.append(damage)

    def manifest(self) -> Manifest:
        if any(not left.files and not right.files for left, right in pairwise(self.regions)):
            self.join_alike(self._starts[0], END, only_empty=True)
        # A damaged table keeps regions of its own, whatever has been joined, so that its neighbours can be merged.
        damage = list(filter(self._still_counts, self.damage))
        self.split(*(edge for each in damage if each.table for edge in table_edges(each.table)))
        live = {file for region in self.regions for file in region.files}
        base = self.base.manifest
        return Manifest.of(
            base.store_id,
            base.generation + 1,
            self.first_log,
            self._next_file,
            self.regions,
            {file: self.facts[file] for file in live},
            filter(self._still_counts, damage),
        )

    def _still_counts(self, damage: Damage) -> bool:
        span = self.between(*table_edges(damage.table)) if damage.table else range(len(self.regions))
        return any(damage.file in self.regions[index].files for index in span)
