"""Running a store's jobs: one process at a time, a step for each tenant in turn, and slowly while others write."""

import time
from contextlib import suppress

from keyrange.collections.directory import open_collection
from keyrange.errors import (
    ClosedError,
    ConflictError,
    CorruptionError,
    Error,
    NotFoundError,
    RateLimitedError,
    StorageError,
    UnavailableError,
)
from keyrange.host.threads import rest
from keyrange.indexing.stepsize import StepSize
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine
from keyrange.jobs import ending, ledger, steps
from keyrange.jobs.pace import Pace
from keyrange.jobs.queue import JobQueue
from keyrange.keyfile.locks import exclusive
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope, transact

LOCK = "jobs.lock"
POLL_SECONDS, RETRY_SECONDS = 0.05, 1.0
ATTEMPTS = 3


class Runner:
    def __init__(self, job_queue: JobQueue) -> None:
        self._job_queue, self._pace = job_queue, Pace()
        self._not_before: dict[bytes, float] = {}
        # The tenants whose last turn failed for a cause that is not the job's.
        self._held_up: set[bytes] = set()
        # By tenant prefix, the id of the job under way and its step size.
        self._current: dict[bytes, tuple[str, StepSize]] = {}

    def run(self) -> None:
        """Runs jobs until none is left. Returns at once if another process is running them; the watcher calls again."""
        with exclusive(self._job_queue.engine.folder, LOCK, wait=False) as ours:
            while ours and self._has_work():
                self._round()
        if self._held_up:
            # Rests without the lock, so that a process with the rights or the memory that this one lacks can take over.
            rest(RETRY_SECONDS)

    def _has_work(self) -> bool:
        return not self._job_queue.engine.upkeep.stopped and bool(self._job_queue.entries().keys() - self._held_up)

    def _round(self) -> None:
        due = {
            key: mark
            for key, mark in self._job_queue.entries().items()
            if self._not_before.get(key, 0) < time.monotonic()
        }
        for prefix, mark in due.items():
            if self._job_queue.engine.upkeep.stopped:
                return
            started, used = time.monotonic(), time.thread_time()
            try:
                self._turn(LiveScope(self._job_queue.home, prefix), mark)
                self._held_up.discard(prefix)
            except (StorageError, CorruptionError, UnavailableError) as error:
                self._held_up.add(prefix)
                logger().warning("a job is held up: %s", error)
                self._not_before[prefix] = time.monotonic() + RETRY_SECONDS
            rest(self._pace.pause_after(time.thread_time() - used, time.monotonic() - started))
        if not due:
            rest(POLL_SECONDS)

    def _turn(self, scope: LiveScope, mark: bytes) -> None:
        """One step of the tenant's oldest ready job. A tenant without one is taken out of the job queue."""
        prefix = scope.prefix
        if prefix not in self._current:
            # Asked before the ledger is read. Whoever starts enqueuing later changes the mark, so `remove` spares it.
            expected = self._job_queue.is_enqueuing()
            ready = [each for each in ledger.entries(scope) if each["status"] in (ledger.QUEUED, ledger.RUNNING)]
            if not ready:
                if expected:
                    self._not_before[prefix] = time.monotonic() + POLL_SECONDS
                else:
                    self._job_queue.remove(prefix, mark)
                    self._not_before.pop(prefix, None)
                return
            self._current[prefix] = ready[0]["id"], StepSize()
        id, step_size = self._current[prefix]
        with suppress(NotFoundError):  # The tenant has been dropped.
            self._step(scope, id, step_size)
            if ledger.entry_of(scope, id)["status"] in ledger.UNFINISHED:
                return
        del self._current[prefix]

    def _step(self, scope: LiveScope, id: str, step_size: StepSize) -> None:
        def step(inside: TransactionScope) -> Engine:
            records, between_records = self._pace.begin_step()
            if between_records is not None:
                inside.give_way_to_writers(between_records)
            steps.advance(inside, id, step_size.attempt(records))
            self._pace.before_commit(inside.engine)
            return inside.engine

        try:
            self._pace.after_commit(transact(scope.begin, step, ATTEMPTS))
            step_size.committed()
        except RateLimitedError as error:
            self._not_before[scope.prefix] = time.monotonic() + error.retry_after
        except steps.NotYet:
            # Opening the collection takes up a change whose process has died.
            open_collection(scope, ledger.entry_of(scope, id)["collection"])
            self._not_before[scope.prefix] = time.monotonic() + POLL_SECONDS
        except ConflictError:
            pass
        except (StorageError, ClosedError, UnavailableError):
            raise
        except (Error, TypeError) as error:
            message = str(error)
            scope.atomic(lambda inside: ending.stop(inside, id, ledger.FAILED, message))
