"""Taking steps: without the GIL, the write lock, or any other lock that a neighbour could need for long."""

import errno
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from keyrange.compaction.bulky import bulky_regions
from keyrange.compaction.claims import Lane, claiming, standing_claims, wait_for_claims
from keyrange.compaction.folding import Folding, find_damage
from keyrange.compaction.policy import MERGE_WIDTH, Situation, Sizes, steps_due
from keyrange.compaction.room import Room
from keyrange.compaction.step import PUBLISHING, Step, fold_of
from keyrange.counts import Counts
from keyrange.errors import ClosedError, CorruptionError, StorageError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries
from keyrange.keyfile.envelope import damage
from keyrange.keyfile.locks import exclusive
from keyrange.meta.drafts import Drafts
from keyrange.meta.generation import Generation, ReplacedError
from keyrange.meta.manifest import Damage, Manifest, Region
from keyrange.meta.names import MERGE_LOCK, prefix_of
from keyrange.meta.publisher import Publisher
from keyrange.meta.revision import Revision
from keyrange.meta.volumes import VolumeWriter

# Called with the bytes written so far, and about how many there will be.
Progress = Callable[[int, int], object]


class Taken(NamedTuple):
    """Whether a step has replaced its inputs everywhere, and the bytes that it has written."""

    whole: bool = False
    written: int = 0


def _owner(step: Step) -> bytes:
    table = step.parts[0].start[0]
    return table and prefix_of(table)


class Compactor:
    """`settled` has the regions that nobody is writing to."""

    def __init__(self, publisher: Publisher, room: Room, block_size: int, counts: Counts) -> None:
        self.publisher, self.catalog, self.folder = publisher, publisher.catalog, publisher.folder
        self.room, self._block_size, self._counts = room, block_size, counts
        self.settled: Container[Region] = ()
        self._cancelled = False
        self._writers: dict[str, VolumeWriter] = {}
        # When each tenant last had a step taken, for the few that have had one lately.
        self._turns, self._clock = dict[bytes, int](), count(1)

    def cancel(self) -> None:
        """Makes the steps under way, and any later one, raise ClosedError."""
        self._cancelled = True
        for writer in list(self._writers.values()):
            writer.cancel()

    def sizes(self) -> Sizes:
        space = self.room.measure(self.catalog.manifest().size)
        return Sizes(space.volume, space.step)

    def due(self, manifest: Manifest, *, heed_room: bool = True, heed_claims: bool = False) -> list[Step]:
        space = self.room.measure(manifest.size)
        situation = Situation(Sizes(space.volume, space.step), short=space.is_short, settled=self.settled)
        if manifest.depth > MERGE_WIDTH:
            situation = situation._replace(bulky=bulky_regions(self.catalog.load()))
        if heed_room:
            situation = situation._replace(room=self.room.for_steps() if space.is_short else space.free)
        if heed_claims:
            situation = situation._replace(claims=standing_claims(self.folder))
        return steps_due(manifest, situation)

    def lanes_with_work(self) -> set[Lane]:
        sizes = self.sizes()
        return {self._lane(step, sizes) for step in self.due(self.catalog.manifest())}

    @staticmethod
    def _lane(step: Step, sizes: Sizes) -> Lane:
        return Lane.QUICK if step.writes <= (sizes.step // 4 if step.is_fold else 2 * sizes.step) else Lane.LONG

    def take_next(self, lane: Lane) -> bool:
        """Takes the best step that is due in this lane, unless the lane is busy. Returns whether to ask again."""
        if self._cancelled:
            return False
        generation, sizes = self.catalog.load(), self.sizes()
        steps = [each for each in self.due(generation.manifest, heed_claims=True) if self._lane(each, sizes) == lane]
        if not steps:
            return False
        step = min(steps, key=self._rank)
        with claiming(self.folder, lane, step) as drafts:
            others = standing_claims(self.folder, drafts)
            if any((each.lane == lane and each.is_moving) or each.clashes_with(step) for each in others):
                return False
            self._turns = {owner: self._turns.get(owner, 0) for owner in map(_owner, steps)}
            self._turns[_owner(step)] = next(self._clock)
            self._take_or_set_aside(generation, step, drafts, sizes, None)
        return True

    def _rank(self, step: Step) -> tuple[int, float]:
        """Tenants take turns. Of one tenant's steps, that which wins most for what it writes comes first."""
        gain = step.wins + sum(len(part.files) - 1 for part in step.parts) * PUBLISHING
        return self._turns.get(_owner(step), 0), -gain / (step.writes + PUBLISHING)

    def take_asked(self, generation: Generation, step: Step, progress: Callable[[int], object] | None) -> Taken:
        """Takes a step for `reclaim`. If others have come first, it waits for them and does nothing."""
        with claiming(self.folder, Lane.ASKED, step) as drafts:
            if wait_for_claims(self.folder, lambda claim: claim.clashes_with(step), drafts):
                return Taken()
            return self._take_or_set_aside(generation, step, drafts, self.sizes(), progress)

    def merge_all(self, progress: Progress | None = None) -> None:
        """Merges all the files into one keyfile. If that is all there is, it only sweeps."""
        with exclusive(self.folder, MERGE_LOCK):
            retries = Retries(self.folder.patience, "compacting")
            while not self._merge_all_once(progress):
                retries.count()
            with self.publisher.locked():
                self.publisher.sweep()
                self.catalog.wipe_unused()

    def _merge_all_once(self, progress: Progress | None) -> bool:
        generation = self.catalog.load()
        manifest = generation.manifest
        if manifest.damage:
            raise damage(manifest.damage[0].message)
        if not manifest.file_ids or (len(manifest.regions) == 1 and [file & 1 for file in manifest.file_ids] == [1]):
            return True
        step = fold_of(manifest, range(len(manifest.regions)))
        if (needed := step.room_needed) > (free := self.room.for_steps()):
            raise StorageError(
                errno.ENOSPC,
                f"compact() needs {needed:,} bytes of free space and there are {free:,}; "
                "reclaim() frees dead bytes a volume at a time, and needs little",
                self.folder.path,
            )
        total = step.reads
        report = None if progress is None else lambda written: progress(min(written, total), total)
        with claiming(self.folder, Lane.ASKED, step) as drafts, suppress(ReplacedError):
            if not wait_for_claims(self.folder, lambda claim: claim.clashes_with(step), drafts):
                self._take(generation, step, drafts, None, report)
                return set(manifest.file_ids).isdisjoint(self.catalog.manifest().file_ids)
        return False

    def set_aside(self, found: Iterable[Damage]) -> None:
        def note(revision: Revision) -> bool:
            before = len(revision.damage)
            for each in found:
                revision.set_aside(each)
            return len(revision.damage) > before

        self.publisher.revise(note)

    def _take_or_set_aside(
        self, generation: Generation, step: Step, drafts: Drafts, sizes: Sizes, progress: Callable[[int], object] | None
    ) -> Taken:
        with suppress(ReplacedError):
            try:
                return self._take(generation, step, drafts, sizes, progress)
            except CorruptionError:
                if not (found := find_damage(generation, step)):
                    raise
                self.set_aside(found)
        return Taken()

    def _take(
        self,
        generation: Generation,
        step: Step,
        drafts: Drafts,
        sizes: Sizes | None,
        progress: Callable[[int], object] | None,
    ) -> Taken:
        if step.room_needed > self.room.free():
            self.room.draw_on_reserve()
        folding = Folding(self.catalog, generation, step, sizes)
        with Closing(VolumeWriter(drafts, generation.manifest.store_id, folding.age, self._block_size)) as writer:
            try:
                self._writers[drafts.token], writer.progress = writer, progress
                if self._cancelled:
                    raise ClosedError("the store is closed")
                folding.write(writer)
                placed = self.publisher.revise(lambda revision: drafts.stand and folding.place(revision, writer))
            finally:
                self._writers.pop(drafts.token, None)
        if placed:
            self._counts.add("merges")
            self._counts.add("bytes_merged", writer.written)
        return Taken(folding.replaced_all and (placed or drafts.stand), writer.written)
