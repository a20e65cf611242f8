"""The jobs of a tenant of a plain or a sharded store."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf

from keyrange.collections.directory import open_collection
from keyrange.errors import UnavailableError
from keyrange.host.patience import tidy_up, with_short_waits
from keyrange.indexing.bulk import RecordPairs
from keyrange.jobs import ending, ledger, submitting
from keyrange.jobs.backend import JobBackend
from keyrange.jobs.ledger import JobRow, JobState
from keyrange.jobs.queue import JobQueue
from keyrange.jobs.submitting import JobTarget, UploadIntake
from keyrange.tables.live import LiveScope

# A smaller upload goes through the log, so that many of them do not make as many segments.
SMALL_UPLOAD = 1 << 20
# An upload takes its part of the room for unfinished jobs in steps, of which this many make the whole.
RESERVATIONS = 64


class LocalJobBackend(JobBackend):
    def __init__(self, scope: LiveScope, job_queue: JobQueue) -> None:
        self._scope, self._job_queue, self.prefix = scope, job_queue, scope.prefix

    def check_access(self) -> None:
        self._scope.check_access()

    def require_writable(self) -> None:
        self._scope.require_writable()

    def target(self, collection: str) -> JobTarget:
        return submitting.target_of(open_collection(self._scope, collection).read())

    def submit(self, id: str, kind: str, collection: str, arguments: bytes) -> None:
        entry = submitting.new_entry(id, kind, self.target(collection), arguments)
        with self._job_queue.enqueuing(self.prefix):
            self._enter(entry)

    def upload(self, id: str, target: JobTarget, pairs: RecordPairs) -> None:
        intake = UploadIntake(self.prefix, target, lambda: self._scope.snapshot().usage())
        with ending.receiving(self._job_queue.engine.folder, id, wait=True):
            try:
                self._enter(submitting.new_upload(id, target))
                rows, limit = intake.rows(pairs), submitting.waiting_limit(target.quota)
                self._receive(id, rows if limit is None else self._reserving(id, intake, rows, limit))
                with self._job_queue.enqueuing(self.prefix):
                    self._scope.atomic(lambda scope: submitting.queue_received(scope, id, intake.tally))
            except BaseException:
                tidy_up(lambda: self._scope.atomic(lambda scope: submitting.forget_unless_queued(scope, id)))
                raise

    def _enter(self, entry: JobRow) -> None:
        is_abandoned = partial(ending.is_abandoned, self._job_queue.engine.folder)
        self._scope.atomic(lambda scope: submitting.enter(scope, entry, is_abandoned))

    def _reserving(
        self, id: str, intake: UploadIntake, rows: Iterator[tuple[bytes, bytes]], limit: int
    ) -> Iterator[tuple[bytes, bytes]]:
        reserved = 0
        for row in rows:
            if intake.tally["size"] > reserved:
                reserved = intake.tally["size"] + limit // RESERVATIONS
                self._scope.atomic(partial(submitting.reserve, id=id, size=reserved))
            yield row

    def _receive(self, id: str, rows: Iterator[tuple[bytes, bytes]]) -> None:
        upload = self._scope.table(ledger.upload_name(id), None, None, False)
        first, size = [], 0
        for row in rows:
            first.append(row)
            if (size := size + len(row[0]) + len(row[1])) > SMALL_UPLOAD:
                upload.load(chain(first, rows))
                return
        upload.put_many(first)

    def state(self, id: str) -> JobState:
        return ledger.state_of(ledger.entry_of(self._scope, id))

    def listing(self) -> list[tuple[str, str]]:
        entries = ledger.entries(self._scope)
        return [(entry["id"], entry["collection"]) for entry in entries if not self._was_given_up(entry)]

    def _was_given_up(self, entry: JobRow) -> bool:
        """Whether this is an upload that failed without removing its entry. The tenant's next job removes that."""
        if entry["status"] != ledger.RECEIVING or self._job_queue.engine.folder.has(ending.upload_lock(entry["id"])):
            return False
        # The lock's file also goes when the upload is queued, which it may have been since its entry was read.
        now = (each for each in ledger.entries(self._scope) if each["id"] == entry["id"])
        return all(each["status"] == ledger.RECEIVING for each in now)

    def cancel(self, id: str) -> bool:
        return self._scope.atomic(lambda scope: ending.stop(scope, id, ledger.CANCELLED))

    def before_waiting(self, timeout: float | None) -> None:
        if self._scope.can_create:
            with suppress(UnavailableError):
                with_short_waits(inf if timeout is None else timeout, self._enqueue_again)

    def _enqueue_again(self) -> None:
        """Puts the tenant in the job queue again, which wakes the runners.

        Version 0.1.0 may have stored a job without enqueuing its tenant, and a runner that has failed waits for the
        queue to change.
        """
        with self._job_queue.enqueuing(self._scope.prefix):
            pass
