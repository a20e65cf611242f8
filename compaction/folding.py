"""Writing a step's files, and putting them in the place of its inputs."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from keyrange.compaction.policy import Sizes
from keyrange.compaction.step import Part, Step
from keyrange.errors import CorruptionError
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.envelope import REPAIR_ADVICE
from keyrange.keyfile.file import Entry
from keyrange.keyfile.writing.output import NO_LIMIT
from keyrange.keyfile.writing.rewrite import Copy, CopyBytes, Merge, Rewrite
from keyrange.meta.catalog import Catalog
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import START, Damage, Position, Region, tenant_edges
from keyrange.meta.names import name_of, prefix_of
from keyrange.meta.revision import Revision, table_edges, with_files
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import StoreFile, current_entries, key_bounds
from keyrange.meta.volumes import VolumeWriter

# Files are planned to be this much larger than the estimate calls for, so that no sliver is left for another.
CUTTING_MARGIN = 1.15


class _TableInputs(NamedTuple):
    """One table's ranges in each part of a step, newest first, and their bytes there."""

    key: bytes
    detail: bytes  # Empty if it has been dropped.
    inputs: list[tuple[Part, list[tuple[StoreFile, Entry]]]]
    size: int


class Folding:
    """One step under way. Without `sizes`, it writes one file however large."""

    def __init__(self, catalog: Catalog, generation: Generation, step: Step, sizes: Sizes | None) -> None:
        self._catalog, self._generation, self._step = catalog, generation, step
        self._sizes = sizes if step.is_fold else None
        self._files = {file: generation.file(file) for part in step.parts for file in part.files}
        self._set_aside = {(self._files[file].name, key) for file, key, _ in self._damage()}
        # Where large tables and tenants start and end.
        self._edges: list[Position] = []
        self.replaced_all = True

    @property
    def age(self) -> int:
        return max((file.age for file in self._files.values()), default=0)

    def _damage(self) -> list[Damage]:
        return [each for each in self._generation.manifest.damage if each.file in self._files]

    def write(self, writer: VolumeWriter) -> None:
        tables = list(self._tables())
        large = self._large_ones(tables)
        for owner, group in groupby(tables, lambda table: large.get(table.key)):
            members = list(group)
            self._edges = sorted({*self._edges, *(owner or ())})
            writer.cut((members[0].key, b""))
            writer.limit = self._limit(sum(table.size for table in members))
            writer.write_tables(self._rewrites(members, writer))
        writer.finish()

    def _live(self, size: int) -> float:
        return size * self._step.writes / max(1, self._step.reads)

    def _limit(self, size: int) -> int:
        """A size for the files that cuts the live share of that many bytes about evenly."""
        if self._sizes is None:
            return NO_LIMIT
        expected, volume = CUTTING_MARGIN * self._live(size), self._sizes.volume
        return volume if expected <= volume else int(expected / -(-expected // volume))

    def _large_ones(self, tables: list[_TableInputs]) -> dict[bytes, tuple[Position, Position]]:
        """For each table that is large, or whose tenant is: the edges of that."""
        if self._sizes is None:
            return {}
        tenants, found = Counter[bytes](), {}
        for table in tables:
            tenants[prefix_of(table.key)] += table.size
        for table in tables:
            prefix = prefix_of(table.key)
            if self._live(table.size) >= self._sizes.large:
                found[table.key] = table_edges(table.key)
            elif self._live(tenants[prefix]) >= self._sizes.large:
                found[table.key] = tenant_edges(prefix)
        return found

    def _listings(self) -> Iterator[tuple[bytes, Part, list[tuple[StoreFile, Entry]]]]:
        """Each table of each part, in order, with all that the part's files say of it, newest first."""
        for part in self._step.parts:
            listed: dict[bytes, list[tuple[StoreFile, Entry]]] = {}
            for file in map(self._files.__getitem__, reversed(part.files)):
                for entry in file.entries_between(part.start, part.stop):
                    listed.setdefault(entry.name, []).append((file, entry))
            yield from ((key, part, listed[key]) for key in sorted(listed))

    def _tables(self) -> Iterator[_TableInputs]:
        for key, listings in groupby(self._listings(), lambda listing: listing[0]):
            inputs = [(part, current_entries(entries)) for _, part, entries in listings]
            if len(self._generation.manifest.span(key)) > 1:
                # Only a table's first region says which of the tables that have had this key is the present one.
                identity = self._catalog.identity_despite_damage(self._generation, key)
                if identity is None:
                    self._generation.listed_row(key)  # Raises if the table was not dropped, but cannot be read.
                    yield _TableInputs(key, b"", inputs, 0)
                    continue
                inputs = [(part, found) for part, found in inputs if found and found[0][1].detail == identity.encode()]
                if not inputs:
                    continue
            size = sum(file.share(entry, part.start, part.stop) for part, found in inputs for file, entry in found)
            yield _TableInputs(key, inputs[0][1][0][1].detail if inputs[0][1] else b"", inputs, size)

    def _rewrites(self, tables: list[_TableInputs], writer: VolumeWriter) -> Iterator[tuple[bytes, Identity, Rewrite]]:
        for table in tables:
            if table.detail:
                yield table.key, Identity.decode(table.detail), self._rewrite(table)
            elif self._under(table.inputs[0][0], table.key) != b"":
                writer.list_dropped(table.key)

    def _under(self, part: Part, key: bytes) -> bytes | None:
        """The table's encoded identity under the part: empty if it has none there, None if that is unreadable."""
        with suppress(CorruptionError):
            found = self._generation.entries(key, part.under)
            return found[0][1].detail if found else b""
        return None

    def _rewrite(self, table: _TableInputs) -> Rewrite:
        (part, found), *others = table.inputs
        file, entry = found[0]
        if len(self._files) == 1 and (file.name, table.key) in self._set_aside:
            return CopyBytes(file.mapping, entry.offset, entry.length)
        if len(self._generation.manifest.span(table.key)) > 1:
            oldest = self._step.is_fold
        else:
            oldest = self._under(part, table.key) not in (None, table.detail)
            ranges = [file.fresh_range(entry) for file, entry in found]
            filled = [each for each in ranges if not each.is_empty] or ranges[:1]
            if len(filled) == 1 and not (oldest and (filled[0].tombstones or filled[0].masks)):
                return Copy(filled[0], True)
        cursors = [cursor_over(file.fresh_range(entry)) for file, entry in found]
        merge = Merge(cursors, oldest, *key_bounds(table.key, part.start, part.stop))
        for part, found in others:
            cursors = [cursor_over(file.fresh_range(entry)) for file, entry in found]
            merge.extend(cursors, *key_bounds(table.key, part.start, part.stop))
        merge.size = table.size
        return merge

    def place(self, revision: Revision, writer: VolumeWriter) -> bool:
        """Replaces the inputs wherever they are still listed. Returns whether they were anywhere."""
        step = self._step
        start, stop = step.parts[0].start, step.parts[-1].stop
        outputs = [revision.add_file(each.name, volume=step.is_fold) for each in writer.files]
        # The first file also stands for what lies before its first table.
        starts = [START, *(each.start for each in writer.files[1:])]
        wins = step.reads - sum(revision.facts[each].body for each in outputs)
        revision.split(*(edge for part in step.parts for edge in (part.start, part.stop)))
        for part in step.parts:
            self._forget_dead(revision, part, max(part.dead, wins * part.size // max(1, step.reads)))
        revision.split(*sorted(edge for edge in {*starts, *self._edges} if start < edge < stop))
        replaced = False
        for part in step.parts:
            for index in revision.between(part.start, part.stop):
                at = bisect_right(starts, revision.regions[index].start)
                replaced |= self._replace(revision, index, part, outputs[at - 1 : at])
        for key in {key for key, row in starts if row}:
            with suppress(CorruptionError):
                revision.forget_earlier_tables(key)
        for old, key, message in self._damage():
            for new in (each for each in outputs if revision.file(each).entry(key)):
                revision.set_aside(Damage(new, key, message.replace(name_of(old), name_of(new))))
        if step.is_fold:
            for low, high in zip((start, *self._edges), (*self._edges, stop), strict=True):
                if max(low, start) < min(high, stop):
                    revision.join_alike(max(low, start), min(high, stop))
        for index in revision.between(start, stop):
            region = revision.regions[index]
            revision.regions[index] = with_files(region, zip(region.files, region.sizes, strict=True), region.dead)
        return replaced

    def _forget_dead(self, revision: Revision, part: Part, dead: int) -> None:
        for index in revision.between(part.start, part.stop):
            region = revision.regions[index]
            revision.regions[index] = region._replace(dead=max(0, region.dead - dead))
            dead = max(0, dead - region.dead)

    def _replace(self, revision: Revision, index: int, part: Part, output: list[int]) -> bool:
        """Lists `output` in one region, perhaps with a size of 0, unless another step or a drop has come first."""
        region, stop = revision.regions[index], revision.stop(index)
        if any(file not in region.files and self._files[file].holds_any(region.start, stop) for file in part.files):
            self.replaced_all = False
            return False
        places = [place for place, file in enumerate(region.files) if file in part.files]
        shares = [(file, revision.file(file).bytes_in(region.start, stop)) for file in output]
        if not places and (region.files or not self._step.is_fold or any(size for _, size in shares)):
            return False
        first, end = (places[0], places[-1] + 1) if places else (0, 0)
        listed = list(zip(region.files, region.sizes, strict=True))
        shares = [*listed[:first], *shares, *listed[end:]]
        if places and stop[1] and not region.start[1]:
            shares = revision.naming_table(region.start[0], shares)
        files, sizes = tuple(file for file, _ in shares), tuple(size for _, size in shares)
        revision.regions[index] = Region(region.start, files, sizes, region.dead if len(files) > 1 else 0)
        return bool(places)


def find_damage(generation: Generation, step: Step) -> list[Damage]:
    """Checks every byte of a step's inputs, after it has failed on one."""
    found: dict[tuple[int, bytes], str] = {}
    checked = {each[:2] for each in generation.manifest.damage}
    for part in step.parts:
        for file_id in part.files:
            try:
                file = generation.file(file_id)
                entries = [each for each in file.entries_between(part.start, part.stop) if each.detail]
            except CorruptionError as error:
                found[file_id, b""], entries = str(error), []
            for entry in (each for each in entries if (file_id, each.name) not in checked):
                checked.add((file_id, entry.name))
                try:
                    file.fresh_range(entry).verify()
                except CorruptionError as error:
                    found[file_id, entry.name] = str(error)
    return [Damage(*place, message.removesuffix(REPAIR_ADVICE)) for place, message in found.items()]
