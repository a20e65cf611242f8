"""One tenant at one position. Taking it copies nothing: it holds on to a view."""

from collections.abc import Callable

from keyrange.errors import ClosedError, ReadOnlyError
from keyrange.keyfile import Extent
from keyrange.meta.rows import Identity
from keyrange.tables.batch import Batch
from keyrange.tables.engine import Engine
from keyrange.tables.logfiles import split_position
from keyrange.tables.scope import Scope
from keyrange.tables.table import Pairs, Result, Table
from keyrange.tables.view import View


class FrozenScope(Scope):
    kind = "snapshot"

    def __init__(self, engine: Engine, prefix: bytes) -> None:
        super().__init__(engine, prefix)
        view, self.position = engine.follower.now()
        self._view: View | None = view
        self.offset = split_position(self.position)[1]
        self._tables: dict[bytes, Table] = {}

    @property
    def view(self) -> View:
        self.engine.require_open()
        if self._view is None:
            raise ClosedError(f"the {self.kind} has ended")
        return self._view

    @property
    def can_create(self) -> bool:
        return False

    def end(self) -> None:
        self._view = None
        while self._tables:
            self._tables.popitem()[1]._unbind()

    def identity(self, key: bytes) -> Identity | None:
        return self.view.identity(key, self.tag, self.offset)

    def find(self, key: bytes) -> Table | None:
        table = self._tables.get(key)
        if table is None and (identity := self.identity(key)) is not None:
            table = self._tables.setdefault(key, self.open(key, identity))
        return table

    def open(self, key: bytes, identity: Identity) -> Table:
        return Table(self, key, self.tag, identity)

    def create(self, key: bytes, identity: Identity) -> Table:
        raise self._read_only()

    def table_keys(self) -> set[bytes]:
        return self.view.table_keys(self.prefix, self.offset)

    def bind(self, table: Table) -> None:
        table._bind(self.view.stack(table._key, self.tag, table._identity.id), 0, self.position)

    def commit(self, table: Table, batch: Batch) -> None:
        raise self._read_only()

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        return function(table)

    def load(self, table: Table, pairs: Pairs) -> None:
        raise self._read_only()

    def extents(self, table: Table) -> list[Extent]:
        row = self.view.extents(table._key, table._identity.id)
        return list(row.extents) if row else []

    def _read_only(self) -> ReadOnlyError:
        return ReadOnlyError("a snapshot is read-only; use a transaction to write")
