"""Freeing every dead byte of a store, or of some tenants, a step at a time.

Deleted data can be in three places, which are cleared in this order: under newer rows in a region, in a file that the
region no longer lists, and in a key that has become a region's bound.
"""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from keyrange.compaction.claims import revoke_stalled_claims, wait_for_claims
from keyrange.compaction.compactor import Compactor, Progress
from keyrange.compaction.policy import Sizes, floors, moving_out
from keyrange.compaction.step import Step, fold_of
from keyrange.errors import CorruptionError, StorageError
from keyrange.host.patience import Retries
from keyrange.keyfile.file import Entry
from keyrange.keyfile.survey import bytes_between, first_key, last_key
from keyrange.meta.generation import Generation, ReplacedError
from keyrange.meta.manifest import END, START, Position
from keyrange.meta.names import name_of
from keyrange.meta.revision import Revision
from keyrange.meta.storefile import StoreFile, key_bounds

Found = TypeVar("Found")
# Making room ends after this many steps that have freed none.
FRUITLESS_STEPS = 8


def needs_folding(generation: Generation, index: int, prefix: bytes, sizes: Sizes) -> bool:
    """Whether a region has dead rows or tombstones of the tenant; for an empty prefix, also whether it has segments."""
    manifest = generation.manifest
    region, seen = manifest.regions[index], set[bytes]()
    if not prefix and region.files:
        is_volume = region.files[0] & 1 or sizes.least <= region.size <= sizes.volume
        if len(region.files) > 1 or not is_volume:
            return True
    bounds = manifest.tenant_bounds(index, prefix)
    try:
        for file in map(generation.file, region.files):
            for entry in file.entries_between(*bounds):
                if entry.name in seen or not entry.detail:
                    return True
                if (rows := file.range(entry)).tombstones or rows.masks:
                    return True
                if rows.rows:
                    seen.add(entry.name)
    except CorruptionError:
        return True  # The fold will set it aside.
    return False


def has_unlisted_rows(generation: Generation, file_id: int, prefix: bytes) -> bool:
    """Whether a file has anything of the tenant, or of any for an empty prefix, in a region that does not list it."""
    with suppress(CorruptionError):
        file = generation.file(file_id)
        return any(_is_unlisted(generation, file_id, file, entry) for entry in file.entries(prefix))
    return False


def _is_unlisted(generation: Generation, file_id: int, file: StoreFile, entry: Entry) -> bool:
    manifest = generation.manifest
    span = manifest.span(entry.name)
    if len(span) == 1 or not entry.detail:
        return file_id not in manifest.files_in(span.start)
    with suppress(CorruptionError):
        rows = file.range(entry)
        first, last = first_key(rows) or b"", last_key(rows) or b""
        for index in span:
            low, high = key_bounds(entry.name, manifest.start(index), manifest.start(index + 1))
            near = rows.masks or (low <= last and (high is None or first < high))
            if near and file_id not in manifest.files_in(index) and bytes_between(rows, low, high):
                return True
    return False


class Reclaiming:
    """One call of `reclaim`, for the tenants with these prefixes; an empty one stands for all."""

    def __init__(
        self,
        compactor: Compactor,
        prefixes: Sequence[bytes],
        progress: Progress | None,
        after_step: Callable[[], object],
    ) -> None:
        self._compactor, self._catalog, self._after_step = compactor, compactor.catalog, after_step
        self._prefixes, self._progress = prefixes, progress
        self._sizes = compactor.sizes()
        self.written = self._done = self._total = 0

    def run(self) -> None:
        compactor = self._compactor
        if self._progress is not None:
            self._total = self._at_newest(self._estimate)
        for prefix in self._prefixes:
            self._fold(prefix)
        # A step that began before those folds may yet publish a file with what they have left out.
        wait_for_claims(compactor.folder, lambda _: True)
        with compactor.publisher.locked():
            revoke_stalled_claims(compactor.folder)
        for file_id in self._at_newest(self._with_unlisted_rows):
            self._move_out_of(file_id)
        compactor.publisher.revise(self._tidy)
        with compactor.publisher.locked():
            compactor.publisher.sweep()
            self._catalog.wipe_unused()
        if self._progress is not None:
            self._progress(self._total, self._total)

    def _at_newest(self, look: Callable[[Generation], Found]) -> Found:
        retries = Retries(self._compactor.folder.patience, "reclaiming")
        while True:
            with suppress(ReplacedError):
                return look(self._catalog.load())
            retries.count()

    def _estimate(self, generation: Generation) -> int:
        return sum(step.reads for prefix in self._prefixes for step in self._folds(generation, prefix, START))

    def _make_room(self) -> None:
        """On a short disk, takes steps that free room, since folds go in order of key and may leave files half dead."""
        compactor, fruitless = self._compactor, 0
        while fruitless < FRUITLESS_STEPS:
            generation = self._catalog.load()
            space = compactor.room.measure(generation.manifest.size)
            steps = compactor.due(generation.manifest) if space.free < space.headroom + 2 * space.step else ()
            if not steps:
                return
            self._take(generation, max(steps, key=lambda step: step.wins / (step.writes + 1)))
            fruitless += self._catalog.manifest().size >= generation.manifest.size

    def _folds(self, generation: Generation, prefix: bytes, start: Position) -> Iterator[Step]:
        """The folds that are needed from `start` on. Small neighbours go together."""
        manifest, run = generation.manifest, list[int]()
        damaged, size = floors(manifest), 0
        for index in manifest.under(prefix):
            region = manifest.regions[index]
            if manifest.start(index + 1) <= start:
                continue
            wanted = index not in damaged and needs_folding(generation, index, prefix, self._sizes)
            most = self._sizes.step if region.start[1] else self._sizes.large
            if run and (size + region.size > most or (region.files and not wanted)):
                yield fold_of(manifest, run)
                run, size = [], 0
            if wanted or (run and not region.files):
                run.append(index)
                size += region.size
        if run:
            yield fold_of(manifest, run)

    def _fold(self, prefix: bytes) -> None:
        """Goes through the regions once, in order, so that it ends however much others write meanwhile."""
        start, retries = START, Retries(self._compactor.folder.patience, "reclaiming")
        while start < END:
            self._make_room()
            with suppress(ReplacedError):
                generation = self._catalog.load()
                if (step := next(self._folds(generation, prefix, start), None)) is None:
                    return
                start = max(start, step.parts[0].start)
                if self._take(generation, step):
                    start, retries = step.parts[-1].stop, Retries(self._compactor.folder.patience, "reclaiming")
            retries.count()

    def _take(self, generation: Generation, step: Step) -> bool:
        """Returns whether the step has replaced its inputs everywhere."""
        self._require_room(step.room_needed)
        replaced, written = self._compactor.take_asked(generation, step, self._report if self._progress else None)
        self._after_step()
        self.written += written
        self._done += step.reads * replaced
        return replaced

    def _require_room(self, needed: int) -> None:
        """A flush or a merge that is under way has both its inputs and its output on the disk, so it is waited for."""
        folder, room = self._compactor.folder, self._compactor.room
        for _ in range(FRUITLESS_STEPS):
            if needed <= room.for_steps():
                return
            has_waited = wait_for_claims(folder, lambda _: True)
            self._after_step()
            if not has_waited:
                break
        if needed > (free := room.for_steps()):
            message = f"the next step of reclaim() needs {needed:,} bytes of free space, and there are {free:,}"
            raise StorageError(errno.ENOSPC, message, folder.path)

    def _report(self, written: int) -> None:
        if self._progress is not None:
            self._progress(min(self._done + written, self._total), self._total)

    def _with_unlisted_rows(self, generation: Generation) -> list[int]:
        files = generation.manifest.file_ids
        return [file for file in files if any(has_unlisted_rows(generation, file, each) for each in self._prefixes)]

    def _move_out_of(self, file_id: int) -> None:
        retries = Retries(self._compactor.folder.patience, "reclaiming")
        while file_id in (manifest := (generation := self._catalog.load()).manifest).facts:
            if (file_id, b"") in (each[:2] for each in manifest.damage):
                return  # Nothing can be found behind a damaged trailer. It is in every tenant's report.
            if not self._take(generation, moving_out(manifest, file_id, self._sizes.step)[0]):
                retries.count()

    def _tidy(self, revision: Revision) -> bool:
        before = list(revision.regions)
        for index in reversed(range(1, len(revision.regions))):
            table, key = revision.regions[index].start
            if key and table.startswith(tuple(self._prefixes)):
                with suppress(CorruptionError):
                    _renew_bound(revision, index)
        if b"" in self._prefixes:
            _promote_segments(revision)
        return revision.regions != before


def _renew_bound(revision: Revision, index: int) -> None:
    """Sees to it that a bound inside a table is the start of a key that is there, and so gives no deleted one away."""
    region, stop = revision.regions[index], revision.stop(index)
    table, bound = region.start
    entries = ((file, file.entry(table)) for file in map(revision.file, region.files))
    keys = [first_key(file.range(entry), bound) for file, entry in entries if entry is not None and entry.detail]
    first = min((key for key in keys if key is not None and (table, key) < stop), default=None)
    if first is None or not first.startswith(bound):
        starts = () if first is None else (first[:size] for size in range(len(first) + 1))
        moved = next(((table, start) for start in starts if start > bound), stop)
        files = {*revision.regions[index - 1].files, *region.files}
        if not any(revision.file(file).holds_any(region.start, moved) for file in files):
            revision.remove_boundary(index) if first is None else revision.move_boundary(index, moved)


def _promote_segments(revision: Revision) -> None:
    """Gives a volume's name to each segment that has been adopted where it stands."""
    covering = {file for region in revision.regions for file in region.files[1:]}
    covering.update(each.file for each in revision.damage)
    adopted = {region.files[0] for region in revision.regions if region.files and not region.files[0] & 1} - covering
    promoted = {file: revision.add_file(name_of(file), volume=True, keep_source=True) for file in sorted(adopted)}
    for index, region in enumerate(revision.regions):
        revision.regions[index] = region._replace(files=tuple(promoted.get(file, file) for file in region.files))
