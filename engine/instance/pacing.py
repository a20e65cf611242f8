"""Slowing whoever writes faster than upkeep can follow, and refusing puts when the disk has no room left.

The journal asks here, before it takes any lock, each time that a tenant has appended its allowance of bytes. So a quiet
tenant is seldom asked about at all, and a delay is in proportion to what was written.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from keyrange.caches import remember
from keyrange.chunks.keys import only_marked
from keyrange.compaction.claims import standing_claims
from keyrange.compaction.policy import WIDEST_MERGE
from keyrange.compaction.room import Space
from keyrange.compaction.step import PUBLISHING
from keyrange.errors import StorageError
from keyrange.host.patience import Wait
from keyrange.host.threads import rest
from keyrange.instance.upkeep import MERGING_LANES, Upkeep
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.log.logwriter import LogWriter
from keyrange.log.tuning import ALLOWANCE
from keyrange.meta.catalog import Catalog
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import VERSIONS, is_data, prefix_of

# Slowing starts beyond this many sealed logs, or this many of their bytes if that is more, up to the third number.
SEALED_LOGS, SEALED_BYTES, MOST_SEALED_LOGS = 2, 8 << 20, 32
# That is for a heavy writer. Light ones are slowed once they together have written this many times as much.
CROWD_BEHIND = 3
# Slowing also starts beyond this many files in one of the tenant's regions.
DEEP = 2 * WIDEST_MERGE + 4
# And once fewer than this many steps have room, beyond the headroom.
TIGHT_STEPS = 4
# Under strain, a tenant is asked about after this share of a log.
CROWD = 512
# The seconds of delay for each byte: when slowing starts, and at most. Each unit of strain doubles it.
GENTLEST, HARSHEST = 1 / 1e9, 1 / 13e6
# While upkeep is publishing, and so will catch up, a writer may be slowed this many times as much.
HARSHER_WHILE_MOVING, MOVING_SECONDS = 8, 2.0
# Other processes let go of deleted files, and file systems count freed blocks, within this many seconds.
FREEING_SECONDS = 1.0
# Others may keep upkeep busy for ever, so waiting for room ends once it has not grown for this many seconds.
FRUITLESS_SECONDS = 30.0
# On a full disk, the log is flushed once it has this share of the room that is left.
DELETES_SHARE = 1 / 8
COUNTED_TENANTS = 1024


def _tolerated_logs(space: Space) -> int:
    return SEALED_LOGS if space.is_short else min(max(SEALED_LOGS, SEALED_BYTES // space.log), MOST_SEALED_LOGS)


def _stores_rows(batch: Batch) -> list[bytes]:
    """The tables in which the batch adds data. Deleting a record also puts its counters, version and marks."""
    return [key for key in batch.tables_put() - only_marked(batch) if is_data(key) and not key.endswith(VERSIONS)]


class Pacer:
    def __init__(self, catalog: Catalog, control: Control, writer: LogWriter, upkeep: Upkeep) -> None:
        self._catalog, self._control, self._writer, self._upkeep = catalog, control, writer, upkeep
        # By tag and then by log number, the bytes that this process has been admitted.
        self._admitted: dict[int, dict[int, int]] = {}
        # The generation that was last seen, and when it was first.
        self._seen = -1, 0.0
        self._fit_to(upkeep.room.measure(catalog.manifest().size))

    def _fit_to(self, space: Space, strained: bool = False) -> None:
        self._writer.log_size = space.log
        # What hundreds of tenants write unasked must together stay within the headroom.
        share = CROWD if strained or space.is_short else 4
        allowance = min(ALLOWANCE, max(space.log, space.step) // share)
        self._writer.journal.allowance = 0 if space.free < space.headroom else allowance

    def review(self) -> tuple[Manifest, Space, float]:
        """Sets the allowance, and says how far flushing is behind: 1 is as far as is tolerated.

        It is also called at each rotation, since many tenants together can fill logs before any one is asked about.
        """
        manifest = self._catalog.manifest()
        space, sealed = self._upkeep.room.measure(manifest.size), (self._control.tail >> 32) - manifest.first_log
        # Sealed logs need as much room again to be flushed.
        space = space._replace(free=max(0, space.free - max(0, sealed - 1) * space.log))
        behind = sealed / _tolerated_logs(space)
        self._fit_to(space, behind > 1 or manifest.depth > DEEP)
        return manifest, space, behind

    def admit(self, batch: Batch) -> None:
        """Returns once the batch may be appended, or raises StorageError."""
        upkeep, size = self._upkeep, max(batch.size, self._writer.journal.allowance)
        manifest, space, behind = self.review()
        number, end = split_position(self._control.committed)
        own = self._count(batch.tag, number, manifest.first_log, size)
        # A batch needs room in the log, and as much again to be flushed.
        tight = space.is_short or space.free < space.headroom + 2 * batch.size
        if not (tight or behind > 1 or manifest.depth > DEEP or end > 2 * space.log):
            return
        if not (tables := _stores_rows(batch)):
            self._keep_room_for_deleting(space, end)
            return
        if end > 2 * space.log + batch.size:
            # The log was made when there was more room.
            self._writer.rotate()
        if upkeep.sealed_logs():
            upkeep.after_rotation()
            if behind > 2 and not upkeep.is_flushing:
                upkeep.flush_sealed()  # The process is out of threads.
        spare = self.require_room(2 * batch.size)
        strain = max(
            4 * self._blame(own, behind, _tolerated_logs(space) * space.log, manifest.first_log),
            self._depth(manifest, tables[0]) - DEEP,
            8 * (1 - spare / (TIGHT_STEPS * space.step)),
        )
        if strain > 0:
            most = HARSHEST * (HARSHER_WHILE_MOVING if self._is_moving(manifest) else 1)
            with self._stalled():
                rest(size * min(most, GENTLEST * 2 ** min(strain, 16)))

    @contextmanager
    def _stalled(self) -> Iterator[None]:
        counts, started = self._upkeep.counts, monotonic()
        counts.add("stalls")
        try:
            yield
        finally:
            counts.add("seconds_stalled", monotonic() - started)

    def _blame(self, own: int, behind: float, tolerated: int, first_log: int) -> float:
        """How far a tenant with `own` bytes in the logs has outrun flushing. Light writers count together."""
        heavy = tolerated // 4
        if own >= heavy:
            return behind - 1
        if behind <= CROWD_BEHIND:
            return 0
        admitted = list(self._admitted.values())
        parts = (sum(size for log, size in list(logs.items()) if log >= first_log) for logs in admitted)
        return min(behind, sum(part for part in parts if part < heavy) / tolerated) - CROWD_BEHIND

    def _keep_room_for_deleting(self, space: Space, logged: int) -> None:
        """Deletes take room until they are flushed and folded, which must happen while there is some left for it."""
        upkeep = self._upkeep
        if space.free < space.headroom and logged > max(
            (space.free + upkeep.room.reserved()) * DELETES_SHARE, PUBLISHING // 4
        ):
            with suppress(StorageError):
                upkeep.flush()
                while upkeep.settings.auto_compact and any(map(upkeep.take_step, MERGING_LANES)):
                    pass

    def _count(self, tag: int, number: int, first_log: int, size: int) -> int:
        """Adds to what the tenant has in the logs that are not flushed, and returns that."""
        logs = {log: bytes for log, bytes in list(self._admitted.get(tag, {}).items()) if log >= first_log}
        logs[number] = logs.get(number, 0) + size
        return sum(remember(self._admitted, tag, logs, COUNTED_TENANTS).values())

    def _depth(self, manifest: Manifest, key: bytes) -> int:
        if manifest.depth <= DEEP or not self._upkeep.settings.auto_compact:
            return 0
        return max(len(manifest.files_in(region)) for region in manifest.under(prefix_of(key)))

    def _is_moving(self, manifest: Manifest) -> bool:
        if self._seen[0] != manifest.generation:
            self._seen = manifest.generation, monotonic()
        return monotonic() - self._seen[1] < MOVING_SECONDS

    def require_room(self, size: int) -> int:
        """Returns what is free beyond the headroom and `size` more bytes, after reclaiming if that was nothing."""
        _, space, _ = self.review()
        if (spare := space.free - space.headroom - size) >= 0:
            return spare
        with self._stalled():
            return self._wait_for_room(size)

    def _wait_for_room(self, size: int) -> int:
        wait, freed_at, most_free, grown_at = None, 0.0, -1, 0.0
        while True:
            manifest, space, _ = self.review()
            if (spare := space.free - space.headroom - size) >= 0:
                return spare
            if wait is None:
                wait = Wait(self._catalog.folder.patience, "room on the disk")
                freed_at = self._seen[1] if self._is_moving(manifest) else 0.0
            if space.free > most_free:
                most_free, grown_at = space.free, monotonic()
            if monotonic() - grown_at < FRUITLESS_SECONDS and self._frees_something():
                freed_at = monotonic()
            elif monotonic() - freed_at < FREEING_SECONDS:
                wait.pause()
            else:
                raise StorageError(
                    errno.ENOSPC,
                    f"No space left to spare: the disk has {space.free:,} bytes free, too few to write on and keep "
                    f"{space.headroom:,} for upkeep; deleting rows and dropping tables still work, and give room back",
                    self._catalog.folder.path,
                )

    def _frees_something(self) -> bool:
        """Flushes, or takes a step, or finds another doing so. Returns False if there is nothing of the kind."""
        upkeep = self._upkeep
        if upkeep.sealed_logs() or split_position(self._control.tail)[1] > HEADER_SIZE:
            upkeep.flush()
            return True
        if upkeep.settings.auto_compact and any(map(upkeep.take_step, MERGING_LANES)):
            return True
        if moving := any(claim.is_moving for claim in standing_claims(self._catalog.folder)):
            rest(0.005)
        return moving

    def find_room(self, batch: Batch) -> bool:
        """After an append has found the disk full: whether to try again. The reserve is for those that free room."""
        upkeep = self._upkeep
        if upkeep.is_short_of_room():
            self._writer.journal.allowance = 0
        return not _stores_rows(batch) and upkeep.room.draw_on_reserve(batch.size + PUBLISHING // 4)
