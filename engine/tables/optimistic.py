"""Transactions: read from a frozen view, keep writes aside, and commit if nothing that was read has changed."""

import os
import time
from collections.abc import Callable

from keyrange.errors import ConflictError, InvalidInputError
from keyrange.meta.rows import Identity
from keyrange.tables.batch import Batch, directory_batch, empty_batch
from keyrange.tables.engine import Engine
from keyrange.tables.frozen import FrozenScope
from keyrange.tables.logfiles import EVERYTHING
from keyrange.tables.logindex import LogIndex
from keyrange.tables.readset import ReadSet
from keyrange.tables.scan import Scan
from keyrange.tables.scope import dropped
from keyrange.tables.table import Pairs, Result, Table
from keyrange.tables.view import apply_changes, apply_listing

DIRECTORY = 0
FIRST_BACKOFF, LONGEST_BACKOFF = 0.0001, 0.05

Reads = list[tuple[bytes, bytes | None] | Scan]


class TransactionScope(FrozenScope):
    kind = "transaction"

    def __init__(self, engine: Engine, prefix: bytes) -> None:
        engine.require_writable()
        super().__init__(engine, prefix)
        self._frame = empty_batch(self.tag)
        self._writes = LogIndex()
        self._reads: dict[int, Reads] = {DIRECTORY: []}

    @property
    def can_create(self) -> bool:
        return True

    def identity(self, key: bytes) -> Identity | None:
        self._reads[DIRECTORY].append((key, key + b"\0"))
        return apply_listing(super().identity(key), self._writes.listed(self.tag, key, EVERYTHING))

    def open(self, key: bytes, identity: Identity) -> Table:
        table = super().open(key, identity)
        table._track(self._reads.setdefault(identity.id, []))
        return table

    def create(self, key: bytes, identity: Identity) -> Table:
        self._add(directory_batch(self.tag, [(key, identity.encode())]))
        return self._tables.setdefault(key, self.open(key, identity))

    def drop(self, keys: list[bytes]) -> None:
        self._add(directory_batch(self.tag, [(key, None) for key in keys]))
        for key in keys:
            if (table := self._tables.pop(key, None)) is not None:
                table._unbind()

    def table_keys(self) -> set[bytes]:
        keys = super().table_keys()
        # A name may start with 0xFF once, but never twice.
        self._reads[DIRECTORY].append((self.prefix, self.prefix + b"\xff\xff"))
        apply_changes(keys, self._writes.directory_changes(self.tag, EVERYTHING), self.prefix)
        return keys

    def bind(self, table: Table) -> None:
        if self._view is not None and self._tables.get(table._key) is not table:
            raise dropped(table)
        super().bind(table)

    def commit(self, table: Table, batch: Batch) -> None:
        if batch.count:
            self._add(batch)
            table._overlay(self._writes)

    def load(self, table: Table, pairs: Pairs) -> None:
        raise InvalidInputError("load() cannot be part of a transaction; use put_many()")

    def finish(self) -> None:
        """Commits, or raises ConflictError."""
        view = self.view
        bounds = {
            table: [read.covered() if isinstance(read, Scan) else read for read in reads]
            for table, reads in self._reads.items()
        }
        reads = ReadSet(self.tag, self.position, bounds)
        # The first check leaves only the newest frames to look at under the lock.
        if not self.engine.unchanged(reads, view) or (
            self._frame.count and not self.engine.commit(self._frame, reads, view)
        ):
            raise ConflictError("something this transaction read has changed, so none of it was applied")

    def end(self) -> None:
        super().end()
        self._reads.clear()
        self._reads[DIRECTORY] = []

    def _add(self, batch: Batch) -> None:
        self._frame.extend(batch)
        self._writes.add(batch)


def transact(
    engine: Engine, prefix: bytes, function: Callable[[TransactionScope], Result], attempts: int | None = None
) -> Result:
    """Runs `function` until it commits, at most `attempts` times."""
    attempt = 0
    while True:
        attempt += 1
        scope = TransactionScope(engine, prefix)
        try:
            result = function(scope)
            scope.finish()
            return result
        except ConflictError:
            if attempt == attempts:
                raise
        finally:
            scope.end()
        # From the kernel, because forked workers would draw the same pseudo-random waits.
        jitter = os.urandom(1)[0] / 255
        time.sleep(jitter * min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** min(attempt, 20)))
