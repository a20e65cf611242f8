"""The store's list of tenants that have jobs to run, and the thread that runs them."""

import os

from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.tables.engine import Engine, Home
from keyrange.tables.live import LiveScope
from keyrange.tables.table import Table

BOARD = SYSTEM + b"board"


class Board:
    def __init__(self, home: Home, engine: Engine, run_jobs: bool) -> None:
        self.home, self.engine = home, engine
        self._runs = run_jobs and not engine.settings.readonly
        self._scope = LiveScope(engine, STORE_PREFIX)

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
        if self._runs and self._scope.find(STORE_PREFIX + BOARD):
            from keyrange.tenancy.runner import Runner  # It needs collections, which are slow to import.

            self.engine.upkeep.in_background("job", BOARD, Runner(self).run)
