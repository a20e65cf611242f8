"""Flushing and merging: in the background, on demand, and by writers that have run too far ahead."""

from collections.abc import Callable

from keyrange.compaction.compactor import Compactor, Progress, merge_due
from keyrange.compaction.policy import STALL_FILES
from keyrange.host.forks import fork_depth
from keyrange.host.patience import Patience
from keyrange.instance.background import Worker
from keyrange.instance.flush import flush_logs_before
from keyrange.instance.follower import Follower
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.log.journal import Journal
from keyrange.log.logwriter import LogWriter
from keyrange.meta.publisher import Publisher


class Failures:
    """The background error that no caller has been told of yet."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # At most one, with the fork depth of the process that it happened in: a forked child must not raise it.
        self._errors: list[tuple[int, Exception]] = []

    def add(self, error: Exception) -> None:
        self._errors[:] = [(fork_depth(), error)]
        self._journal.attention = True

    def raise_pending(self) -> None:
        self._journal.attention = False
        try:
            depth, error = self._errors.pop()
        except IndexError:
            return
        if depth == fork_depth():
            raise error


class Upkeep:
    def __init__(
        self,
        publisher: Publisher,
        control: Control,
        writer: LogWriter,
        follower: Follower,
        auto_compact: bool,
    ) -> None:
        self._publisher, self._control, self._writer, self._follower = publisher, control, writer, follower
        self._auto_compact = auto_compact
        self.failures = Failures(writer.journal)
        self._compactor = Compactor(publisher)
        self._flusher = Worker("flush", self.failures.add)
        self._merger = Worker("compaction", self.failures.add)
        self._others: dict[bytes, Worker] = {}  # The workers of `in_background`, by subject.
        self.stopped = False

    def resume(self) -> None:
        """Takes up what earlier processes left undone."""
        if self._sealed_logs():
            self._flusher.wake(self.flush_sealed)
        self._wake_merger()

    def admit(self, batch: Batch) -> None:
        """Called, before any lock, once a tenant has used up the journal's allowance. It may sleep or raise."""

    def find_room(self, batch: Batch) -> bool:
        """Called when the disk has no room for `batch`. Returns whether it is worth trying again."""
        return False

    def after_rotation(self) -> None:
        self._flusher.wake(self.flush_sealed)

    def flush(self) -> None:
        """Seals the current log, and flushes it with all before it."""
        self._writer.rotate()
        self.flush_sealed()

    def flush_sealed(self) -> None:
        """Turns the sealed logs into segments."""
        goal = self._control.tail >> 32
        if self._publisher.catalog.manifest().first_log < goal:
            # Table.meta may name a log as the first only once that log is on the disk.
            self._writer.sync()
        while self._publisher.catalog.manifest().first_log < goal:
            # A log at a time, so that a waiting writer can go on as soon as there is room.
            with self._publisher.locked():
                flush_logs_before(self._publisher, min(goal, self._publisher.catalog.manifest().first_log + 1))
                self._publisher.sweep()
            self.after_publish()

    def compact(self, progress: Progress | None) -> None:
        self.flush()
        self._compactor.merge_all(progress)
        self._follower.now()

    def after_publish(self) -> None:
        # Lets go of the mappings of deleted files, even if this process never reads.
        self._follower.now()
        self._wake_merger()

    def limit_files(self) -> None:
        """Makes the caller merge, or wait for a merge, if there are more than STALL_FILES files.

        That keeps reads fast when files come faster than they merge, or each process exits too soon to merge.
        """
        if self._publisher.is_locked_here() or self._compactor.is_merging_here():
            return  # The call that this one has interrupted is what a merge would be waiting for.
        if self._auto_compact and len(self._publisher.catalog.manifest().files) > STALL_FILES:
            self._compactor.merge_what_is_due(wait=True)

    def in_background(self, name: str, subject: bytes, work: Callable[[], None]) -> None:
        """Runs `work` of the layers above on the one worker for `subject`.

        It should end soon after `stopped` is set.
        """
        if not self.stopped:
            self._others.setdefault(subject, Worker(name, self.failures.add)).wake(work)

    def wait(self, patience: Patience | None = None) -> None:
        for worker in self._workers():
            worker.wait(patience)

    def cancel(self) -> None:
        self.stopped = True
        self._compactor.cancel()
        for worker in self._workers():
            worker.cancel()

    def _workers(self) -> list[Worker]:
        return [*self._others.values(), self._flusher, self._merger]

    def _sealed_logs(self) -> int:
        return (self._control.committed >> 32) - self._publisher.catalog.manifest().first_log

    def _wake_merger(self) -> None:
        if self._auto_compact and merge_due(self._publisher.catalog.load()) is not None:
            self._merger.wake(self._merge)

    def _merge(self) -> None:
        self._compactor.merge_what_is_due(wait=False)
        self._follower.now()
