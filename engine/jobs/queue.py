"""The store's list of tenants that have jobs to run, and the thread that runs them.

Every process that runs jobs watches the control page, where each write to the list leaves a notice. While the list has
entries each of them tries for the runner's lock a few times a second, and so takes over from one that has died.
"""

import os
from collections.abc import Iterator

from keyrange.errors import ClosedError, Error
from keyrange.host.forks import Unforkable
from keyrange.host.guards import holding
from keyrange.host.watch import Watch
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.keyfile.locks import exclusive, shared
from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.tables.live import LiveScope
from keyrange.tables.table import Table

QUEUE, ENQUEUE_LOCK = SYSTEM + b"board", "enqueue.lock"


class JobQueue:
    def __init__(self, home: Home, engine: Engine, run_jobs: bool) -> None:
        self.home, self.engine = home, engine
        self._scope = LiveScope(engine, STORE_PREFIX)
        # The watcher may call back before it has been returned.
        self._watch: Watch | None = None
        if run_jobs and not engine.settings.readonly:
            self._watch = engine.folder.keep(engine.control.watch_notices(self._on_notice))

    def entries(self) -> dict[bytes, bytes]:
        """By tenant prefix, a mark that is new with each posting."""
        table = self._scope.find(STORE_PREFIX + QUEUE)
        return {} if table is None else dict(table.scan())

    @holding
    def enqueuing(self, prefix: bytes) -> Iterator[None]:
        """Around the write that queues a job. The posting comes first, so that no failure can leave a job without one.

        A runner that finds no job for a posting leaves it there while anyone is in here.
        """
        with shared(self.engine.folder, ENQUEUE_LOCK, os.O_RDONLY | os.O_CREAT):
            self._scope.table(QUEUE, None, None, True).put(prefix, os.urandom(8))
            yield
        self.wake()

    def is_enqueuing(self) -> bool:
        with exclusive(self.engine.folder, ENQUEUE_LOCK, wait=False) as free:
            return free is None

    def remove(self, prefix: bytes, mark: bytes | None = None) -> None:
        """With a `mark`, only if nothing has been posted since."""

        def remove(job_queue: Table) -> None:
            if mark in (None, job_queue.get(prefix)):
                job_queue.delete(prefix)

        table = self._scope.find(STORE_PREFIX + QUEUE)
        if table is not None and prefix in table:
            self._scope.atomically(table, remove)

    def wake(self) -> None:
        if self._watch is None:
            return
        # Taken before looking. A notice whose frame is not visible yet stays unhandled.
        seen = min(self._watch.word, self.engine.control.committed)
        if self._scope.find(STORE_PREFIX + QUEUE):
            self.engine.upkeep.in_background("job", QUEUE, self._run)
        else:
            self._watch.handled = seen

    def _on_notice(self) -> None:
        try:
            self.wake()
        except ClosedError:
            pass
        except Error as error:
            logger().warning("the list of jobs cannot be read: %s", error)
            self._wait_for_next_notice()

    def _run(self) -> None:
        try:
            with Unforkable():
                from keyrange.jobs.runner import Runner  # It needs collections, which are slow to import.

            Runner(self).run()
        except Exception:
            self._wait_for_next_notice()
            raise

    def _wait_for_next_notice(self) -> None:
        """After a failure, which would otherwise be repeated and reported several times a second."""
        if self._watch is not None:
            self._watch.handled = self._watch.word
