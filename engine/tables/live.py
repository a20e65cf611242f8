"""LiveScope: one tenant as it is now. Each read takes a new snapshot, and each checked write a transaction."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from keyrange.caches import remember
from keyrange.errors import ReadOnlyError
from keyrange.host.guards import holding
from keyrange.host.patience import Retries
from keyrange.instance.engine import Engine, Home
from keyrange.instance.fileset import tenant_tag
from keyrange.instance.stored import StoredTable
from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.meta.generation import ReplacedError
from keyrange.meta.rows import Identity
from keyrange.tables.abstract import Pairs
from keyrange.tables.contention import transact_to_the_end
from keyrange.tables.directory import TableDirectory, dropped, new_identity, revoked
from keyrange.tables.handle import (
    allow_writes,
    feed_sorter,
    offer_binding,
    table_identity,
    table_key,
    table_scope,
    unbind,
)
from keyrange.tables.loading import Load, loading
from keyrange.tables.rules import NO_RULES
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Result, Table
from keyrange.tables.transaction import TransactionScope

CACHED_HANDLES = 64

Moment = TypeVar("Moment", bound=SnapshotScope)


class LiveScope(TableDirectory):
    """`permit` is the key of an access key's hidden table. With one, the scope works only while that exists."""

    def __init__(self, home: Home, prefix: bytes, *, permit: bytes | None = None, readonly: bool = False) -> None:
        self.home, self.prefix, self.tag = home, prefix, tenant_tag(prefix)
        self._permit, self._readonly = permit, readonly
        self._handles: dict[bytes, Table] = {}
        # The control page under which `check_access` last passed, and the position at which it did.
        self._access_checked: tuple[Control, int] | None = None

    @property
    def can_create(self) -> bool:
        return not (self._readonly or self.home.engine_for(self.prefix).settings.readonly)

    def require_writable(self) -> None:
        if self._readonly:
            raise ReadOnlyError("this access key is read-only")

    def check_access(self) -> None:
        """Raises as any read would once the permit has gone, or the store is closed."""
        checked = self._access_checked
        # Revoking a key drops a table, and so does moving to another shard. Without a drop nothing can have changed.
        if checked is None or checked[0].last_drop > checked[1] or checked[0].moved:
            self._access_checked = self._glance(lambda now: (now.fileset.control, now.position))

    @property
    def guard(self) -> Callable[[], None] | None:
        """What the snapshots and transactions that users get from this scope must call before each read."""
        return None if self._permit is None else self.check_access

    def snapshot(self) -> SnapshotScope:
        return self._settled(lambda engine: SnapshotScope(engine, self.prefix, self.tag))

    def _glance(self, look: Callable[[SnapshotScope], Result]) -> Result:
        """Calls `look` on a snapshot that maps only the files that it reads, and again if one of those has gone."""
        retries = None
        while True:
            with suppress(ReplacedError):
                return look(self._settled(lambda engine: SnapshotScope(engine, self.prefix, self.tag, pinned=False)))
            retries = retries or Retries(self.home.folder.patience, "mapping the store's files")
            retries.count()

    def begin(self) -> TransactionScope:
        self.require_writable()
        return self._settled(lambda engine: TransactionScope(engine, self.prefix, self.tag, self.home))

    def _settled(self, take: Callable[[Engine], Moment]) -> Moment:
        """Calls `take` on the engine that has the tenant, following any move between shards, and checks the permit."""
        scope = take(self.home.engine_for(self.prefix))
        retries = None
        # The shard is looked up again, since the tenant may have left it just before the position was taken.
        while scope.engine is not self.home and (engine := self.home.engine_for(self.prefix)) is not scope.engine:
            retries = retries or Retries(self.home.folder.patience, "following a tenant between shards")
            retries.count()
            scope = take(engine)
        if self._permit is not None and scope.identity(self._permit) is None:
            raise revoked()
        return scope

    def atomic(self, function: Callable[[TransactionScope], Result]) -> Result:
        return transact_to_the_end(self.begin, function)

    def find(self, key: bytes) -> Table | None:
        identity = self._glance(lambda now: now.identity(key))
        if identity is None:
            return None
        table = self._handles.get(key)
        if table is None or not table_identity(table).same_table(identity):
            table = Table(self, key, self.tag, identity, live=True)
            remember(self._handles, key, table, CACHED_HANDLES)
        return table

    def create(self, key: bytes, identity: Identity) -> Table:
        def create_if_missing(scope: TransactionScope) -> None:
            if scope.identity(key) is None:
                # A new id each time: the last one may have been dropped already.
                scope.create(key, new_identity(identity.keys, identity.values))

        retries = Retries(self.home.folder.patience, "creating a table")
        while (table := self.find(key)) is None:
            retries.count()
            self.atomic(create_if_missing)
        return table

    def drop_table(self, name: bytes) -> None:
        self.atomic(lambda scope: scope.drop_table(name))

    def drop_all(self) -> list[bytes]:
        """Drops all the tenant's tables, hidden ones too. Returns their keys."""

        def drop(scope: TransactionScope) -> list[bytes]:
            keys = sorted(scope.table_keys())
            scope.drop(keys)
            return keys

        return self.atomic(drop)

    def table_keys(self) -> set[bytes]:
        return self._glance(SnapshotScope.table_keys)

    def bind(self, table: Table) -> Binding:
        return self._glance(partial(self._bind, table, lambda _: None))

    def bind_for(self, table: Table, key: bytes | None) -> Binding:
        """As `bind`, with the part of a large table opened that has `key`; or all of them."""
        return self._glance(partial(self._bind, table, lambda stored: stored.open(key)))

    def _bind(self, table: Table, open_parts: Callable[[StoredTable], None], now: SnapshotScope) -> Binding:
        fileset = now.fileset
        logged, stored = fileset.unopened_table(table_key(table), self.tag, self._identity_in(now, table).id)
        open_parts(stored)
        binding = Binding(logged, now.position, fileset.control, fileset.number, stored.is_whole)
        offer_binding(table, binding)
        now.engine.follower.note_bound(fileset, table, unbind)
        return binding

    def check_for_writing(self, table: Table) -> None:
        """Confirms that the table still exists. If its tenant has no rules, lets the handle append by itself."""

        def check(now: SnapshotScope) -> None:
            table_id = self._identity_in(now, table).id
            free = not (self._readonly or now.engine.settings.readonly) and now.rules() is NO_RULES
            allow_writes(table, now.fileset.control, now.position, table_id, now.engine.journal if free else None)

        self._glance(check)

    def commit(self, table: Table, batch: Batch) -> None:
        def add(inside: Table) -> None:
            batch.readdress(table_identity(inside).id)
            table_scope(inside).commit(inside, batch)

        self.atomically(table, add)

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        def run(scope: TransactionScope) -> Result:
            inside = scope.find(table_key(table))
            if inside is None or not table_identity(inside).same_table(table_identity(table)):
                raise dropped(table_key(table))
            return function(inside)

        return self.atomic(run)

    @holding
    def loading(self) -> Iterator[Load]:
        self.require_writable()
        with self.home.stay(self.prefix), loading(self.home.engine_for(self.prefix)) as load:
            self.join(load)
            yield load

    def join(self, load: Load) -> None:
        """Lets `load` commit only while this scope's access key is valid."""
        if self._permit is not None:
            load.permits.add(self._permit)

    def load(self, table: Table, pairs: Pairs) -> None:
        with self.loading() as load:
            self.add_to(load, table, pairs)

    def add_to(self, load: Load, table: Table, pairs: Pairs) -> None:
        def look(now: SnapshotScope) -> tuple[Identity, bool]:
            identity = self._identity_in(now, table)
            logged, _ = now.fileset.unopened_table(table_key(table), self.tag, identity.id)
            return identity, logged.at(now.offset).first() is not None

        identity, covers = self._glance(look)
        load.add_sorted(table_key(table), identity, partial(feed_sorter, table, pairs), filtered=covers)

    def extents(self, table: Table) -> list[Extent]:
        now = self.snapshot()
        return now.engine.located(now.fileset.extents(table_key(table), self._identity_in(now, table).id))

    def _identity_in(self, now: SnapshotScope, table: Table) -> Identity:
        """Raises NotFoundError if the table has been dropped."""
        now.fileset.row(table_key(table), known=True)
        identity = now.identity(table_key(table))
        if identity is None or not identity.same_table(table_identity(table)):
            unbind(table)
            raise dropped(table_key(table))
        return identity
