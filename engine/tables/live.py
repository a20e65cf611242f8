"""LiveScope: one tenant as it is now. Each read takes a new snapshot, and each checked write a transaction."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import TypeVar

from keyrange.errors import ReadOnlyError
from keyrange.host.guards import holding
from keyrange.host.patience import Retries, with_short_waits
from keyrange.instance.engine import Engine
from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.layers.finder import FoundTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.batch import Batch
from keyrange.log.control import Control
from keyrange.meta.generation import ReplacedError
from keyrange.meta.names import HISTORY, is_hidden
from keyrange.meta.rows import Identity
from keyrange.tables.abstract import Pairs, Ttl
from keyrange.tables.accounts import leeway_of
from keyrange.tables.arguments import Options
from keyrange.tables.contention import transact_to_the_end
from keyrange.tables.directory import TableDirectory, dropped, new_id, revoked
from keyrange.tables.finishing.dictionaries import dictionaries_at
from keyrange.tables.finishing.finisher import Finisher
from keyrange.tables.finishing.history import history_end, table_entry_starts
from keyrange.tables.handle import (
    allow_writes,
    bind_in,
    encoded_rows,
    feed_sorter,
    table_identity,
    table_key,
    table_scope,
    unbind,
)
from keyrange.tables.livecore import LiveCore
from keyrange.tables.loads.compressed import add_compressed
from keyrange.tables.loads.loading import Load, loading
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Result, Table
from keyrange.tables.training import training_in, training_step
from keyrange.tables.transaction import TransactionScope

Moment = TypeVar("Moment", bound=SnapshotScope)


class LiveScope(LiveCore, TableDirectory):
    """`permit` is the key of an access key's hidden table. With one, the scope works only while that exists."""

    # When its access key expires, if it does. No write announces that, so such a scope is asked before every call.
    expires: datetime | None = None
    # The control page under which `check_access` last passed, and the position at which it did.
    _access_checked: tuple[Control, int] | None = None
    # The same for `request_rate`, and the rate that it found.
    _rate_checked: tuple[Control, int, float | None] | None = None

    @property
    def can_create(self) -> bool:
        return not (self.readonly or self.home.engine_for(self.prefix).settings.readonly)

    def require_writable(self) -> None:
        if self.readonly:
            raise ReadOnlyError("this access key is read-only")

    def check_access(self) -> None:
        """Raises as any read would once the permit has gone or has expired, or the store is closed."""
        if self.expires is not None:
            self._require_unexpired()
        checked = self._access_checked
        # Revoking a key drops a table, and so does moving to another shard. Without a drop nothing can have changed.
        if checked is None or checked[0].last_drop > checked[1] or checked[0].moved:
            self._access_checked = self._glance(lambda now: (now.fileset.control, now.position))

    def _require_unexpired(self) -> None:
        if self.expires is not None and time.time() >= self.expires.timestamp():
            raise revoked()

    def request_rate(self) -> float | None:
        """The quota's requests_per_second, after the checks of `check_access`. It waits for no lock."""

        def look(now: SnapshotScope) -> tuple[Control, int, float | None]:
            return now.fileset.control, now.position, now.standing_rules().requests

        if self.expires is not None:
            self._require_unexpired()
        checked = self._rate_checked
        # A change of the rules drops a table too.
        if checked is None or checked[0].last_drop > checked[1] or checked[0].moved:
            checked = self._rate_checked = with_short_waits(0, partial(self._glance, look))
        return checked[2]

    @property
    def guard(self) -> Callable[[], None] | None:
        """What the snapshots and transactions that users get from this scope must call before each read."""
        return None if self.permit is None else self.check_access

    def snapshot(self, pinned: bool = True) -> SnapshotScope:
        if self.only_engine is not None:
            return SnapshotScope(self.only_engine, self.prefix, self.tag, pinned)
        return self._settled(lambda engine: SnapshotScope(engine, self.prefix, self.tag, pinned))

    def _glance(self, look: Callable[[SnapshotScope], Result]) -> Result:
        """Calls `look` on a snapshot that maps only the files that it reads, and again if one of those has gone."""
        retries = None
        while True:
            try:
                return look(self.snapshot(pinned=False))
            except ReplacedError:
                retries = retries or Retries(self.home.folder.patience, "mapping the store's files")
            retries.count()

    def begin(self) -> TransactionScope:
        if self.only_engine is not None and not self.readonly:
            return TransactionScope(self.only_engine, self.prefix, self.tag, self.home)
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
        if self.permit is not None and scope.identity(self.permit) is None:
            raise revoked()
        if self.expires is not None:
            self._require_unexpired()
        return scope

    def atomic(self, function: Callable[[TransactionScope], Result]) -> Result:
        return transact_to_the_end(self.begin, function)

    def find(self, key: bytes) -> Table | None:
        return self._glance(partial(self._handle_in, key))

    def _handle_in(self, key: bytes, now: SnapshotScope) -> Table | None:
        identity = now.identity(key)
        return None if identity is None else Table(self, key, self.tag, identity, now.engine.follower, self.permit)

    def _create(self, key: bytes, options: Options) -> Table:
        def create_if_missing(scope: TransactionScope) -> Table:
            # A new id for each attempt: the last one may have been dropped already.
            identity = scope.identity(key) or scope.list_new(key, options.identity(new_id()))
            table = Table(self, key, self.tag, identity, scope.engine.follower, self.permit)
            self._allow_writes(table, identity.id, scope)
            return table

        return self.atomic(create_if_missing)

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
        return self._glance(partial(self._bind, table, lambda found: found.open(key)))

    def _bind(self, table: Table, open_parts: Callable[[FoundTable], object], now: SnapshotScope) -> Binding:
        found = now.fileset.find(table_key(table), self.tag, self._identity_in(now, table).id)
        open_parts(found)
        return bind_in(table, now.engine.follower, now.fileset, found, now.position)

    def check_for_writing(self, table: Table) -> None:
        """Confirms that the table still exists, and lets the handle append by itself what the tenant's rules allow."""
        self._glance(lambda now: self._allow_writes(table, self._identity_in(now, table).id, now))

    def _allow_writes(self, table: Table, table_id: int, now: SnapshotScope) -> None:
        engine, leeway = now.engine, None
        free = (
            not (self.readonly or self.expires or engine.settings.readonly)
            and (rules := now.standing_rules()).barrier is None
        )
        if free and rules.quota is not None:
            free = (leeway := leeway_of(engine, self.prefix, rules.quota)) is not None
        journal, finisher = engine.journal if free else None, None
        if free and (rules.history is not None or table_identity(table).compress):
            finisher = self._finisher(table, now, table_id)
        allow_writes(table, now.fileset.control, now.position, table_id, journal, leeway, finisher)

    def _finisher(self, table: Table, now: SnapshotScope, table_id: int) -> Finisher | None:
        key, identity = table_key(table), table_identity(table)
        if is_hidden(key):
            return None
        finisher = Finisher()
        if identity.compress:
            finisher.compress(
                table_id, identity.ttl is not None, dictionaries_at(now.fileset, key, self.tag, now.offset)
            )
        if (end := history_end(now.engine, now.fileset, self.prefix, self.tag, now.position)) is not None:
            finisher.record(table_id, *table_entry_starts(key, identity))
            finisher.record_in(self.prefix + HISTORY, end.identity.id, end.stamp, b"", ())
        return finisher

    def train_first(self, table: Table, batch: Batch) -> None:
        """Gives a compressed table its first dictionary, from its rows and those about to go in with `batch`."""
        self.require_writable()
        now, key = self.snapshot(), table_key(table)
        now.engine.require_writable()
        identity = self._identity_in(now, table)
        if not training_in(now, key).rows:
            (writes := LogIndex()).add(batch)
            self.atomic(training_step(now, key, identity, writes))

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
        if self.permit is not None:
            load.permits.add(self.permit)
        if self.expires is not None:
            load.expiry_checks.add(self._require_unexpired)

    def load(self, table: Table, pairs: Pairs, ttl: Ttl) -> None:
        with self.loading() as load:
            self.add_to(load, table, pairs, ttl)

    def add_to(self, load: Load, table: Table, pairs: Pairs, ttl: Ttl = None) -> None:
        def look(now: SnapshotScope) -> tuple[Identity, bool]:
            identity = self._identity_in(now, table)
            logged = now.fileset.find(table_key(table), self.tag, identity.id).logged
            return identity, logged.at(now.offset).first() is not None

        identity, covers = self._glance(look)
        if identity.compress:
            add_compressed(load, table_key(table), identity, encoded_rows(table, pairs, ttl), filtered=covers)
        else:
            load.add_sorted(table_key(table), identity, partial(feed_sorter, table, pairs, ttl), filtered=covers)

    def extents(self, table: Table) -> list[Extent]:
        now = self.snapshot()
        return now.engine.located(now.fileset.extents(table_key(table), self._identity_in(now, table).id))

    def _identity_in(self, now: SnapshotScope, table: Table) -> Identity:
        """Raises NotFoundError if the table has been dropped."""
        identity = now.identity(table_key(table))
        if identity is None or not identity.same_table(table_identity(table)):
            unbind(table)
            raise dropped(table_key(table))
        return identity
