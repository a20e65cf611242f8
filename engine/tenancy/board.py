"""The store's list of tenants that have jobs to run, and the thread that runs them.

Every process that runs jobs watches the control page, where each write to the list leaves a notice. While the list has
entries each of them tries for the runner's lock a few times a second, and so takes over from one that has died.
"""

import os

from keyrange.errors import ClosedError, Error
from keyrange.host.forks import Unforkable
from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.tables.background import logger
from keyrange.tables.engine import Engine, Home
from keyrange.tables.live import LiveScope
from keyrange.tables.table import Table

BOARD = SYSTEM + b"board"


class Board:
    def __init__(self, home: Home, engine: Engine, run_jobs: bool) -> None:
        self.home, self.engine = home, engine
        self._scope = LiveScope(engine, STORE_PREFIX)
        runs = run_jobs and not engine.settings.readonly
        self._watch = engine.folder.keep(engine.control.watch_notices(self._on_notice)) if runs else None

    def entries(self) -> dict[bytes, bytes]:
        """By tenant prefix, a mark that is new with each posting."""
        table = self._scope.find(STORE_PREFIX + BOARD)
        return {} if table is None else dict(table.scan())

    def post(self, prefix: bytes) -> None:
        self._scope.table(BOARD, None, None, True).put(prefix, os.urandom(8))
        self.wake()

    def remove(self, prefix: bytes, mark: bytes | None = None) -> None:
        """With a `mark`, only if nothing has been posted since."""

        def remove(board: Table) -> None:
            if mark in (None, board.get(prefix)):
                board.delete(prefix)

        table = self._scope.find(STORE_PREFIX + BOARD)
        if table is not None and prefix in table:
            self._scope.atomically(table, remove)

    def wake(self) -> None:
        if self._watch is None:
            return
        # Taken before looking. A notice whose frame is not visible yet stays unhandled.
        seen = min(self._watch.word, self.engine.control.committed)
        if self._scope.find(STORE_PREFIX + BOARD):
            self.engine.upkeep.in_background("job", BOARD, self._run)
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
                from keyrange.tenancy.runner import Runner  # It needs collections, which are slow to import.

            Runner(self).run()
        except Exception:
            self._wait_for_next_notice()
            raise

    def _wait_for_next_notice(self) -> None:
        """After a failure, which would otherwise be repeated and reported several times a second."""
        if self._watch is not None:
            self._watch.handled = self._watch.word
