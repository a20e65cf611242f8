"""One tenant as it is now."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from keyrange.caches import remember
from keyrange.errors import NotFoundError, ReadOnlyError
from keyrange.host.guards import holding
from keyrange.host.patience import Retries
from keyrange.instance.engine import Engine, Home
from keyrange.instance.fileset import tenant_tag
from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.log.batch import Batch
from keyrange.meta.rows import Identity
from keyrange.tables.loading import Load, loading
from keyrange.tables.rules import NO_RULES
from keyrange.tables.scope import Scope, dropped, new_identity
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Pairs, Result, Table
from keyrange.tables.transaction import TransactionScope, transact

CACHED_HANDLES = 64

Moment = TypeVar("Moment", bound=SnapshotScope)


class LiveScope(Scope):
    """With a `permit`, which is the key of a hidden table, it works only while that table exists."""

    def __init__(self, home: Home, prefix: bytes, *, permit: bytes | None = None, readonly: bool = False) -> None:
        self.home, self.prefix, self.tag = home, prefix, tenant_tag(prefix)
        self._permit, self._readonly = permit, readonly
        self._handles: dict[bytes, Table] = {}

    @property
    def can_create(self) -> bool:
        return not (self._readonly or self.home.engine_for(self.prefix).settings.readonly)

    def require_writable(self) -> None:
        if self._readonly:
            raise ReadOnlyError("this access key is read-only")

    def snapshot(self) -> SnapshotScope:
        return self._settled(lambda engine: SnapshotScope(engine, self.prefix, self.tag))

    def begin(self) -> TransactionScope:
        self.require_writable()
        return self._settled(lambda engine: TransactionScope(engine, self.prefix, self.tag, self.home))

    def _settled(self, take: Callable[[Engine], Moment]) -> Moment:
        scope = take(self.home.engine_for(self.prefix))
        retries = None
        # Asked again, since the tenant may have left just before that moment.
        while scope.engine is not self.home and (engine := self.home.engine_for(self.prefix)) is not scope.engine:
            retries = retries or Retries(self.home.folder.patience, "following a tenant between shards")
            retries.count()
            scope = take(engine)
        if self._permit is not None and scope.identity(self._permit) is None:
            raise NotFoundError("the access key has been revoked")
        return scope

    def atomic(self, function: Callable[[TransactionScope], Result]) -> Result:
        return transact(self.begin, function)

    def find(self, key: bytes) -> Table | None:
        now = self.snapshot()
        identity = now.identity(key)
        if identity is None:
            return None
        table = self._handles.get(key)
        if table is None or not table._identity.same_table(identity):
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

    def drop_all(self) -> bool:
        """Whether there was anything to drop."""

        def drop(scope: TransactionScope) -> bool:
            keys = sorted(scope.table_keys())
            scope.drop(keys)
            return bool(keys)

        return self.atomic(drop)

    def table_keys(self) -> set[bytes]:
        return self.snapshot().table_keys()

    def bind(self, table: Table) -> Binding:
        now, identity = self._now_with(table)
        fileset = now.fileset
        binding = Binding(
            fileset.logged_table(table._key, self.tag, identity.id), now.position, fileset.control, fileset.number
        )
        table._bind(binding)
        now.engine.follower.note_bound(table, fileset)
        return binding

    def check_for_writing(self, table: Table) -> None:
        now, identity = self._now_with(table)
        free = not (self._readonly or now.engine.settings.readonly) and now.rules() is NO_RULES
        table._vouch(now.fileset.control, now.position, identity.id, now.engine.journal if free else None)

    def commit(self, table: Table, batch: Batch) -> None:
        def add(inside: Table) -> None:
            batch.readdress(inside._identity.id)
            inside._scope.commit(inside, batch)

        self.atomically(table, add)

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        def run(scope: TransactionScope) -> Result:
            inside = scope.find(table._key)
            if inside is None or not inside._identity.same_table(table._identity):
                raise dropped(table._key)
            return function(inside)

        return self.atomic(run)

    def for_loading(self) -> "LiveScope":
        self.require_writable()
        return self

    @holding
    def loading(self) -> Iterator[Load]:
        with self.home.stay(self.prefix), loading(self.home.engine_for(self.prefix)) as load:
            yield load

    def add_to(self, load: Load, table: Table, pairs: Pairs) -> None:
        now, identity = self._now_with(table)
        covers = now.layer(table._key, identity.id).first() is not None
        del now  # It would keep replaced files on the disk for as long as the load takes.
        load.add_sorted(table._key, identity, lambda sorter: table._feed(sorter, pairs), filtered=covers)

    def extents(self, table: Table) -> list[Extent]:
        now, identity = self._now_with(table)
        return now.engine.located(now.fileset.extents(table._key, identity.id))

    def _now_with(self, table: Table) -> tuple[SnapshotScope, Identity]:
        now = self.snapshot()
        now.fileset.row(table._key, known=True)
        identity = now.identity(table._key)
        if identity is None or not identity.same_table(table._identity):
            table._unbind()
            raise dropped(table._key)
        return now, identity
