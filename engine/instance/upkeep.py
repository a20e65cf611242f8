"""Flushing and merging: in the background, on demand, and by callers that find too much of it left undone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from sys import is_finalizing

from keyrange.compaction.claims import STALLED_SECONDS, Lane, wait_for_claims
from keyrange.compaction.compactor import Compactor, Progress
from keyrange.compaction.policy import MAX_SEGMENTS, STALL_FILES
from keyrange.compaction.room import Room
from keyrange.counts import Counts
from keyrange.errors import Error, StorageError, UnavailableError
from keyrange.host.forks import Unforkable
from keyrange.host.patience import Patience, Retries, with_short_waits
from keyrange.instance.background import Worker
from keyrange.instance.failures import Failures
from keyrange.instance.flush import flush_next
from keyrange.instance.follower import Follower
from keyrange.instance.settings import Settings
from keyrange.keyfile.fs import lacks_room
from keyrange.log.control import Control
from keyrange.log.logfiles import position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.log.logwriter import LogWriter
from keyrange.meta.catalog import FEW_FILES
from keyrange.meta.manifest import Damage
from keyrange.meta.publisher import Publisher
from keyrange.meta.storefile import TableDamage

MERGING_LANES = Lane.QUICK, Lane.LONG


class Upkeep:
    def __init__(
        self, publisher: Publisher, control: Control, writer: LogWriter, follower: Follower, settings: Settings
    ) -> None:
        self._publisher, self._catalog, self._control = publisher, publisher.catalog, control
        self._writer, self._follower, self.settings = writer, follower, settings
        self.failures, self.counts = Failures(writer.journal), Counts()
        self.room = Room(publisher.folder, settings.volume_size, settings.log_size)
        self.compactor = Compactor(publisher, self.room, settings.block_size, self.counts)
        self._flusher, self._securer = self._worker("flush"), self._worker("sync")
        self._mergers = {lane: self._worker("compaction") for lane in MERGING_LANES}
        self._others: dict[bytes, Worker] = {}  # The workers of `in_background`, by subject.
        # What the last `verify` of this opening has found, for `health`.
        self.found_damage: list[Damage] = []
        self.stopped = False

    def resume(self) -> None:
        """Takes up what earlier processes left undone.

        In a large store that is not behind, that waits for the first round, so that opening stays quick.
        """
        if self.sealed_logs():
            self.after_rotation()
        manifest = self._catalog.manifest()
        if len(manifest.file_ids) <= FEW_FILES or manifest.depth > MAX_SEGMENTS:
            self.tidy()
            self.wake_mergers()

    def tidy(self) -> None:
        # It needs a lock file, and a full disk must not keep the store from being read.
        with suppress(StorageError):
            self._publisher.sweep_if_idle()
            self.room.fill_reserve(self._catalog.manifest().size)

    def sealed_logs(self) -> int:
        return (self._control.tail >> 32) - self._catalog.manifest().first_log

    def after_rotation(self) -> None:
        self._flusher.wake(self.flush_sealed)

    def secure_new_log(self) -> None:
        """A flusher that is still at work would come to the new log's header only once that log has filled."""
        if self.is_flushing and not self.settings.sync:
            self._securer.wake(partial(self._writer.secure, self._control.tail >> 32))

    @property
    def is_flushing(self) -> bool:
        return self._flusher.is_running_elsewhere

    def flush(self) -> None:
        """Seals the current log, and flushes it with all before it."""
        self._with_reserve(self._writer.rotate)
        self.flush_sealed()

    def flush_sealed(self) -> None:
        """Turns the sealed logs into segments."""
        tail, folder = self._control.tail, self._catalog.folder
        retries = Retries(folder.patience, "flushing")
        while (first := self._catalog.manifest().first_log) < tail >> 32:
            # Table.meta may name a log as the first only once readers know of it.
            if self._control.committed < tail:
                self._writer.sync()
            self._writer.secure(tail >> 32)
            sizes, block_size = self.compactor.sizes(), self.settings.block_size
            self._with_reserve(partial(flush_next, self._publisher, self._writer, tail, sizes, block_size, self.counts))
            if self._catalog.manifest().first_log > first:
                self.after_publish()
            elif not wait_for_claims(folder, lambda claim: claim.lane == Lane.FLUSH):
                retries.count()
        self._note_flushed()

    def _note_flushed(self) -> None:
        """Sees to it that all before the first log is durable, and known to be."""
        manifest = self._catalog.manifest()
        start = position(manifest.first_log, HEADER_SIZE)
        # Another's commit of Table.meta can be read before it is durable, but is announced only afterwards.
        if self._control.generation >= manifest.generation:
            self._control.note_flushed(start)
        elif self._control.synced < start:
            self._writer.sync()

    def publish_load(self) -> None:
        """Flushes up to a load that has just been committed. It is safe already, so this gives up if it is held up."""
        with suppress(UnavailableError, StorageError):
            if not self._publisher.is_locked_here():
                with_short_waits(STALLED_SECONDS, self.flush_sealed)
        if self.sealed_logs():
            self.after_rotation()

    def compact(self, progress: Progress | None) -> None:
        self.flush()
        self.compactor.merge_all(progress)
        self.after_publish()
        self._follower.await_moves()

    def reclaim(self, prefixes: Sequence[bytes], progress: Progress | None) -> int:
        """Returns the bytes written."""
        with Unforkable():
            from keyrange.compaction.reclaiming import Reclaiming

        self.flush()
        reclaiming = Reclaiming(self.compactor, prefixes, progress, self._let_go)
        self._with_reserve(reclaiming.run)
        self.after_publish()
        self._follower.await_moves()
        return reclaiming.written

    def after_publish(self) -> None:
        self._let_go()
        self.room.fill_reserve(self._catalog.manifest().size)
        self.wake_mergers()

    def _let_go(self) -> None:
        """Lets go of the mappings of deleted files, even if this process never reads."""
        self._follower.now()
        self._writer.journal.drop_stale_log()
        self._follower.parting.clear()

    def limit_files(self) -> None:
        """Makes the caller merge, if a region has more than STALL_FILES files and nobody else is merging.

        That keeps reads fast when each process exits too soon to merge.
        """
        if self.settings.auto_compact and not self._publisher.is_locked_here():
            while self._catalog.manifest().depth > STALL_FILES and any(map(self.take_step, MERGING_LANES)):
                pass

    def take_step(self, lane: Lane) -> bool:
        """Returns whether there was one to take."""
        if taken := self._with_reserve(partial(self.compactor.take_next, lane)):
            self._let_go()
        return bool(taken)

    def wake_mergers(self) -> bool:
        """Returns whether any step is due."""
        lanes = self.compactor.lanes_with_work() if self.settings.auto_compact else ()
        for lane in lanes:
            self._mergers[lane].wake(partial(self._merge, lane))
        return bool(lanes)

    def _merge(self, lane: Lane) -> None:
        steps = 0
        while self.take_step(lane):
            steps += 1
        if steps:
            # Those may have made a step due in the other lane.
            self.wake_mergers()

    def _with_reserve(self, work: Callable[[], object]) -> object:
        """Runs `work`, and again if the disk was full and giving up the reserve has made room."""
        try:
            return work()
        except StorageError as error:
            if not (lacks_room(error) and self.room.draw_on_reserve()):
                raise
        return work()

    def is_short_of_room(self) -> bool:
        return self.room.measure(self._catalog.manifest().size).is_short

    def in_background(self, name: str, subject: bytes, work: Callable[[], None]) -> None:
        """Runs `work` of the layers above on the one worker for `subject`.

        It should end soon after `stopped` is set.
        """
        if not self.stopped:
            self._others.setdefault(subject, self._worker(name)).wake(work)

    def _worker(self, name: str) -> Worker:
        return Worker(name, partial(_note_outcome, self.failures, self.room, name))

    def wait(self, patience: Patience | None = None) -> None:
        # One worker may wake another that has been waited for already.
        while busy := [worker for worker in self._workers() if worker.is_running_elsewhere]:
            busy[0].wait(patience)
            if is_finalizing():
                return

    def cancel(self) -> None:
        self.stopped = True
        self.compactor.cancel()
        for worker in self._workers():
            worker.cancel()

    def _workers(self) -> list[Worker]:
        return [*self._others.values(), self._flusher, self._securer, *self._mergers.values()]


def _note_outcome(failures: Failures, room: Room, name: str, error: Exception | None) -> None:
    if error is None:
        failures.standing.pop(name, None)
        return
    failures.standing[name] = str(error)
    # One tenant's damage is no other's concern. And on a full disk puts are refused anyway, while deletes must not be.
    with suppress(Error):
        if isinstance(error, TableDamage) or (lacks_room(error) and room.measure(0).is_short):
            return
    failures.tell_next_caller(error)
