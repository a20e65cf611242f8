"""The job queue: the store's list of the tenants that have jobs to run."""

import os
from collections.abc import Iterator

from keyrange.host.guards import holding
from keyrange.instance.engine import Engine, Home
from keyrange.keyfile.locks import exclusive, shared
from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.tables.live import LiveScope
from keyrange.tables.table import Table

# Stores hold the queue's table under this name, so it can never change.
QUEUE, ENQUEUE_LOCK = SYSTEM + b"board", "enqueue.lock"


class JobQueue:
    def __init__(self, home: Home, engine: Engine) -> None:
        self.home, self.engine = home, engine
        self._scope = LiveScope(engine, STORE_PREFIX)

    def entries(self) -> dict[bytes, bytes]:
        """By tenant prefix, a mark that changes each time that the tenant is enqueued."""
        table = self._scope.find(STORE_PREFIX + QUEUE)
        return {} if table is None else dict(table.scan())

    @holding
    def enqueuing(self, prefix: bytes) -> Iterator[None]:
        """Wraps the write that stores a job. The tenant is enqueued first, so no failure can leave a job unnoticed.

        A runner that finds no job for an enqueued tenant leaves it in the queue while any process is inside this block.
        """
        with shared(self.engine.folder, ENQUEUE_LOCK, os.O_RDONLY | os.O_CREAT):
            self.put(prefix, os.urandom(8))
            yield
        self.wake()

    def put(self, prefix: bytes, mark: bytes) -> None:
        """A cluster's replica needs no lock around this, since its marks say which message is storing the job."""
        self._scope.table(QUEUE, None, None, True).put(prefix, mark)

    def is_enqueuing(self) -> bool:
        with exclusive(self.engine.folder, ENQUEUE_LOCK, wait=False) as free:
            return free is None

    def remove(self, prefix: bytes, mark: bytes | None = None) -> None:
        """Takes the tenant out of the queue. With a `mark` from `entries`, only if it has not been enqueued since."""

        def remove(queued: Table) -> None:
            if mark in (None, queued.get(prefix)):
                queued.delete(prefix)

        table = self._scope.find(STORE_PREFIX + QUEUE)
        if table is not None and prefix in table:
            self._scope.atomically(table, remove)

    def wake(self) -> None:
        """Does nothing in an opening that only submits jobs. WatchedJobQueue starts the runner here."""
