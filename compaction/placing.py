"""Putting the files of a flush or a load on top of the regions that they have rows for."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from keyrange.compaction.bulky import split_if_bulky
from keyrange.compaction.policy import Sizes
from keyrange.errors import CorruptionError
from keyrange.keyfile.file import Entry
from keyrange.keyfile.survey import bytes_between, bytes_hidden, bytes_replaced, first_key, has_outsized_rows
from keyrange.meta.manifest import Position, Region, tenant_edges
from keyrange.meta.names import prefix_of
from keyrange.meta.openranges import any_lists
from keyrange.meta.revision import Revision, table_edges
from keyrange.meta.storefile import StoreFile, current_entries, key_bounds

# New rows get a region of their own if the older files have less than this share of their size in the same interval.
SLIGHT_OVERLAP = 0.25
# About how many keys of one file are looked up to estimate what it replaces, and how many at most in one range.
SAMPLES_PER_FILE, SAMPLES_PER_RANGE = 512, 32
# What a range takes for a row beside its key and value, in its block, index and filter, erring on the high side.
MOST_PER_ROW = 32


def place_on_top(revision: Revision, files: Sequence[int], sizes: Sizes) -> None:
    """Lists the `files` of one flush or load, oldest first, which have been added to `revision`."""
    listed = {file: list(revision.file(file).entries()) for file in files}
    tenants = Counter[bytes]()
    for entries in listed.values():
        for entry in entries:
            tenants[prefix_of(entry.name)] += entry.length
    for prefix, size in tenants.items():
        if size >= sizes.large:
            revision.split(*tenant_edges(prefix))
    for file, entries in listed.items():
        _Placement(revision, file, files[0], sizes).place(entries)
    for index in reversed(range(len(revision.regions))):
        region = revision.regions[index]
        if region.size - region.dead > sizes.oversize >= max(region.sizes) and not region.start[1]:
            with suppress(CorruptionError):
                _split_between_tables(revision, index, sizes)
    for index in reversed(range(len(revision.regions))):
        with suppress(CorruptionError):
            split_if_bulky(revision, index, sizes)


def _split_between_tables(revision: Revision, index: int, sizes: Sizes) -> None:
    """Cuts up a region that many small tables have outgrown, so that folding it takes steps of a volume each."""
    region, stop, tables = revision.regions[index], revision.stop(index), Counter[bytes]()
    for file in map(revision.file, region.files):
        tables.update({entry.name: entry.length for entry in file.entries_between(region.start, stop)})
    size = 0
    for key in sorted(tables):
        if size and size + tables[key] > sizes.volume:
            revision.split((key, b""))
            size = 0
        size += tables[key]


def _start(entry: Entry) -> Position:
    return entry.name, b""


def _is_listed(files: list[StoreFile], key: bytes) -> bool:
    try:
        return any_lists(files, key)
    except CorruptionError:
        return True


class _Placement:
    def __init__(self, revision: Revision, file_id: int, first_of_its_kind: int, sizes: Sizes) -> None:
        self._revision, self._id, self._first, self._sizes = revision, file_id, first_of_its_kind, sizes
        self._file = revision.file(file_id)

    def place(self, entries: list[Entry]) -> None:
        revision, body = self._revision, self._file.facts.body
        entries = [entry for entry in entries if not self._clear_if_replaced(entry) or entry.detail]
        is_shared = len({prefix_of(entry.name) for entry in entries}) > 1
        if len(entries) > 1 and body >= self._sizes.large:
            start, stop = (entries[0].name, b""), table_edges(entries[-1].name)[1]
            if self._stands_apart(start, stop):
                revision.split(start, stop)
        for entry in entries:
            if entry.detail and revision.has_to_itself(entry.name):
                self._clear_masked(entry)
            # Regions that share a file with other tenants cannot free it by themselves.
            if entry.length >= max(self._sizes.large if is_shared else self._sizes.least, body // 8):
                self._adopt(entry)

        added, dead = Counter[int](), Counter[int]()
        shares = [
            (index, entry, size)
            for entry in self._less_new_tables(entries, added)
            for index in revision.between(*table_edges(entry.name))
            if (size := self._share(index, entry))
        ]
        samples = max(1, min(SAMPLES_PER_RANGE, SAMPLES_PER_FILE // max(1, len(shares))))
        for index, entry, size in shares:
            added[index] += size
            # One tenant's damaged range must not keep everyone's log from being flushed.
            with suppress(CorruptionError):
                dead[index] += self._share_of_deletions(entry, size) + self._made_dead(index, entry, samples)
        for index, size in added.items():
            region = revision.regions[index]
            revision.regions[index] = Region(
                region.start,
                (*region.files, self._id),
                (*region.sizes, size),
                min(region.dead + dead[index], region.size + size),
            )

    def _less_new_tables(self, entries: list[Entry], added: Counter[int]) -> list[Entry]:
        """Counts into `added` the tables that are new to a shared region, and so make nothing dead. Returns the rest.

        A flush may have tens of thousands of them.
        """
        revision, rest = self._revision, list[Entry]()
        for index in revision.between((entries[0].name, b""), table_edges(entries[-1].name)[1]) if entries else ():
            low = bisect_left(entries, revision.regions[index].start, key=_start)
            high = bisect_left(entries, revision.stop(index), low, key=_start)
            # A region that stops inside a table has only the start of it.
            older = self._readable_files(index) if low < high and not revision.stop(index)[1] else None
            for entry in entries[low:high]:
                if older is None or not entry.detail or _is_listed(older, entry.name):
                    rest.append(entry)
                else:
                    added[index] += entry.length
        return rest

    def _readable_files(self, index: int) -> list[StoreFile] | None:
        try:
            return list(map(self._revision.file, self._revision.regions[index].files))
        except CorruptionError:
            return None

    def _share(self, index: int, entry: Entry) -> int:
        region, stop = self._revision.regions[index], self._revision.stop(index)
        if region.start[1] and not region.files:
            # A mask has nothing to hide here.
            key = first_key(self._file.range(entry), region.start[1])
            if key is None or (entry.name, key) >= stop:
                return 0
        size = self._file.share(entry, region.start, stop)
        if not size and not region.start[1]:
            shares = [*zip(region.files, region.sizes, strict=True), (self._id, 0)]
            return self._revision.naming_table(entry.name, shares)[-1][1]
        return size

    def _clear_masked(self, entry: Entry) -> None:
        """Empties those of a table's own regions that one of its range deletes covers. Nothing is read."""
        revision, masks = self._revision, self._file.range(entry).masks
        for low, high in masks.bounds() if masks else ():
            start, stop = (entry.name, low), table_edges(entry.name)[1] if high is None else (entry.name, high)
            for index in revision.between(start, stop):
                if start <= revision.regions[index].start and revision.stop(index) <= stop:
                    revision.regions[index] = Region(revision.regions[index].start)

    def _clear_if_replaced(self, entry: Entry) -> bool:
        """Empties the regions that a table has to itself, if the entry drops it or makes it anew. Nothing is read."""
        revision, edges = self._revision, table_edges(entry.name)
        if not revision.has_to_itself(entry.name):
            return False
        span = revision.between(*edges)
        if entry.detail:
            try:
                older = self._older(span.start, entry.name)
            except CorruptionError:
                return False
            if not older or older[0][1].detail == entry.detail:
                return False
        for index in span:
            revision.regions[index] = Region(revision.regions[index].start)
        revision.join_alike(*edges)
        return True

    def _stands_apart(self, start: Position, stop: Position) -> bool:
        """Whether the file's rows in the interval overlap older ones so little that merging would gain nothing.

        It also holds where earlier files of the same load have filled the region.
        """
        revision = self._revision
        index = revision.index_at(start)
        region, stop = revision.regions[index], min(stop, revision.stop(index))
        loaded = sum(size for file, size in zip(region.files, region.sizes, strict=True) if file >= self._first)
        return loaded >= 1.5 * self._sizes.volume or (
            revision.bytes_in(index, start, stop) < SLIGHT_OVERLAP * self._file.bytes_in(start, stop)
        )

    def _adopt(self, entry: Entry) -> None:
        """Starts a region at a large range's first key if it stands apart, as rows that are appended in order do."""
        revision, (start, stop) = self._revision, table_edges(entry.name)
        first = first_key(self._file.range(entry))
        if first is not None and self._stands_apart((entry.name, first), stop):
            revision.split(start, stop)
            with suppress(CorruptionError):
                index = revision.index_at((entry.name, first))
                low = revision.regions[index].start[1]
                ranges = [file.range(each) for file, each in self._older(index, entry.name)]
                is_volume = self._id & 1
                if is_volume and not low and all(each.is_empty for each in ranges):
                    # All that is there is the table's creation, which the new volume tells as well.
                    revision.regions[index] = Region(revision.regions[index].start)
                elif any((key := first_key(each, low)) is not None and key < first for each in ranges):
                    revision.split((entry.name, first))

    def _older(self, index: int, key: bytes) -> list[tuple[StoreFile, Entry]]:
        files = map(self._revision.file, reversed(self._revision.regions[index].files))
        return current_entries((file, file.entry(key)) for file in files)

    def _share_of_deletions(self, entry: Entry, size: int) -> int:
        """How much of `size` bytes of a range is tombstones and masks, which a fold wins even if they hide nothing."""
        if not entry.detail or not ((rows := self._file.range(entry)).tombstones or rows.masks):
            return 0
        return size * max(0, rows.length - rows.live_bytes - MOST_PER_ROW * rows.rows) // rows.length

    def _made_dead(self, index: int, entry: Entry, samples: int) -> int:
        """About how many of the region's bytes the entry drops, deletes or overwrites."""
        revision = self._revision
        if not revision.regions[index].start[1]:
            older = self._older(index, entry.name)
            if older and older[0][1].detail != entry.detail:
                return sum(each.length for _, each in older)
            ranges = [file.range(each) for file, each in older]
        else:
            files = map(revision.file, reversed(revision.regions[index].files))
            ranges = [found for file in files if (found := file.range_of(entry.name, entry.detail)) is not None]
        if not ranges:
            return 0
        low, high = key_bounds(entry.name, revision.regions[index].start, revision.stop(index))
        newer = self._file.range(entry)
        dead = bytes_replaced(newer, ranges, low, high, samples)
        uneven = filter(has_outsized_rows, ranges)
        dead = max(dead, sum(bytes_hidden(each, newer, low, high, samples) for each in uneven))
        for start, stop in newer.masks.bounds() if newer.masks else ():
            start, stop = max(start, low), min(filter(None, (stop, high)), default=None)
            if stop is None or start < stop:
                dead += sum(bytes_between(each, start, stop) for each in ranges)
        return dead
