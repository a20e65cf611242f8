"""One tenant as it is now."""

from collections.abc import Callable

from keyrange.keyfile import Extent
from keyrange.meta.rows import Identity
from keyrange.tables.batch import Batch
from keyrange.tables.engine import Engine
from keyrange.tables.loading import load_tables
from keyrange.tables.logfiles import split_position
from keyrange.tables.optimistic import TransactionScope, transact
from keyrange.tables.scope import Scope, dropped, new_identity, no_such_table
from keyrange.tables.table import Pairs, Result, Table
from keyrange.tables.view import View

CACHED_HANDLES = 64


class LiveScope(Scope):
    def __init__(self, engine: Engine, prefix: bytes) -> None:
        super().__init__(engine, prefix)
        self._handles: dict[bytes, Table] = {}

    @property
    def can_create(self) -> bool:
        return not self.engine.settings.readonly

    def find(self, key: bytes) -> Table | None:
        view, position = self.engine.follower.now()
        identity = view.identity(key, self.tag, split_position(position)[1])
        if identity is None:
            return None
        table = self._handles.get(key)
        if table is None or table._identity != identity:
            table = Table(self, key, self.tag, identity)
            table._follow(self.engine.control, self.engine.journal if self.can_create else None)
            if len(self._handles) >= CACHED_HANDLES:
                self._handles.clear()
            self._handles[key] = table
        return table

    def create(self, key: bytes, identity: Identity) -> Table:
        def create_if_missing(scope: TransactionScope) -> None:
            if scope.identity(key) is None:
                # A new id each time: the last one may have been dropped already.
                scope.create(key, new_identity(identity.keys, identity.values))

        while (table := self.find(key)) is None:
            self.transact(create_if_missing)
        return table

    def drop_table(self, name: bytes) -> None:
        def drop(scope: TransactionScope) -> None:
            if scope.identity(self.prefix + name) is None:
                raise no_such_table(self.prefix + name)
            scope.drop([self.prefix + name])

        self.transact(drop)

    def drop_all(self) -> bool:
        """Whether there was anything to drop."""

        def drop(scope: TransactionScope) -> bool:
            keys = sorted(scope.table_keys())
            scope.drop(keys)
            return bool(keys)

        return self.transact(drop)

    def transact(self, function: Callable[[TransactionScope], Result], attempts: int | None = None) -> Result:
        return transact(self.engine, self.prefix, function, attempts)

    def table_keys(self) -> set[bytes]:
        view, position = self.engine.follower.now()
        return view.table_keys(self.prefix, split_position(position)[1])

    def bind(self, table: Table) -> None:
        view, position = self._now_with(table)
        table._bind(view.stack(table._key, self.tag, table._identity.id), view.number, position)
        self.engine.follower.note_bound(table, view)

    def commit(self, table: Table, batch: Batch) -> None:
        if batch.count:
            self.engine.commit(batch)
        else:
            self.engine.require_writable()

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        def run(scope: TransactionScope) -> Result:
            inside = scope.find(table._key)
            if inside is None or inside._identity != table._identity:
                raise dropped(table)
            return function(inside)

        return self.transact(run)

    def load(self, table: Table, pairs: Pairs) -> None:
        load_tables(self.engine, [(table, pairs)])

    def extents(self, table: Table) -> list[Extent]:
        row = self._now_with(table)[0].extents(table._key, table._identity.id)
        return list(row.extents) if row else []

    def _now_with(self, table: Table) -> tuple[View, int]:
        view, position = self.engine.follower.now()
        view.row(table._key, known=True)
        if view.identity(table._key, self.tag, split_position(position)[1]) != table._identity:
            table._unbind()
            raise dropped(table)
        return view, position
