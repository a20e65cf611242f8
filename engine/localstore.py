"""What a plain and a sharded store share: tenants, and the controls that stand above them."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from keyrange.abstract import AbstractStore, Path, no_such_tenant
from keyrange.arrow import ArrowData
from keyrange.checks import seconds_in
from keyrange.compaction.compactor import Progress
from keyrange.counts import summed
from keyrange.encoding.expiry import wall_clock
from keyrange.errors import Error, InvalidInputError, NotFoundError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import GuardStack
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.instance.settings import Settings
from keyrange.jobs.queue import JobQueue
from keyrange.jobs.watching import WatchedJobQueue
from keyrange.limits import CACHED_HANDLES
from keyrange.localreferences import SharedFolder, origin_of, origins, store_from
from keyrange.meta.names import is_system, tenant_prefix
from keyrange.references import Recipe, StoreOrigin, by_reference, let_go
from keyrange.tables.abstract import AbstractTable, Pairs
from keyrange.tables.live import LiveScope
from keyrange.tables.livecore import TenantCache
from keyrange.tables.loads.loading import Load, loading
from keyrange.tables.scope import add_to_load, scope_of
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy import analytics
from keyrange.tenancy.enforcer import TenantEnforcer
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.collections.front import Collection
    from keyrange.maintenance.health import Health
    from keyrange.maintenance.reclaim import ReclaimReport
    from keyrange.maintenance.survey import Survey
    from keyrange.maintenance.verify import Problem
    from keyrange.tenancy.access import AccessKey
    from keyrange.tenancy.quota import Quota


def folder_named(path: Path) -> str:
    folder = os.fsdecode(path)
    if not folder or "\0" in folder:
        raise InvalidInputError(f"{folder!r} is not a path")
    return folder


def share_of(progress: Progress | None, index: int, count: int) -> Progress | None:
    """A callback that reports one shard's progress as step `index` of `count` in the whole."""

    def report(progress: Progress, done: int, total: int) -> None:
        progress(1000 * index + 1000 * done // max(total, 1), 1000 * count)

    return progress if progress is None or count == 1 else partial(report, progress)


class LocalStore(AbstractStore):
    """The base of Store and ShardedStore.

    `home` finds each tenant's engine. `engine` holds what belongs to no tenant, such as the job queue; in a sharded
    store it is the router. `opener` is the function that has opened it, and will for its pickles.

    Modules that few programs need are imported on first use.
    """

    _most_handles = CACHED_HANDLES
    # Whether it was opened for unpickled handles, and not by a user.
    _is_shared = False

    def __init__(
        self,
        home: Home,
        engine: Engine,
        enforcer: TenantEnforcer,
        settings: Settings,
        run_jobs: bool,
        opener: Callable[..., "LocalStore"],
    ) -> None:
        self._opened_home, self._opened_engine, self._enforcer = home, engine, enforcer
        options = tuple({**settings._asdict(), "run_jobs": run_jobs}.items())
        origins[home] = self._origin = StoreOrigin(reopen, (opener, self.path, engine.store_id, options))
        self._tenants = TenantCache(self._most_handles)
        self._kept_tenants: dict[str, Tenant] = self._tenants.tenants
        try:
            self._job_queue = (WatchedJobQueue if run_jobs and not engine.settings.readonly else JobQueue)(home, engine)
            self._job_queue.wake()
        except BaseException:
            # The caller gets no store to close, and a flush may be under way.
            with suppress(Error):
                self.close()
            raise

    @property
    def _home(self) -> Home:
        self._require_not_given_back()
        return self._opened_home

    @property
    def _engine(self) -> Engine:
        self._require_not_given_back()
        return self._opened_engine

    @property
    def path(self) -> str:
        return self._opened_home.folder.path

    @property
    def closed(self) -> bool:
        return self._is_given_back or self._engine.closed

    @property
    def lag(self) -> float | None:
        (engine := self._engine).require_open()
        state = None if engine.standby is None else engine.standby.read()
        return None if state is None else max(0.0, (wall_clock() - state.time) / 1e6)

    def _scope(self, tenant: str) -> LiveScope:
        self._engine.require_open()
        return LiveScope(self._opened_home, tenant_prefix(tenant))

    def tenant(self, name: str, create: bool = True) -> Tenant:
        kept = self._kept_tenants.get(name) if create and type(name) is str else None
        return self._open_tenant(name, create) if kept is None else kept

    def _open_tenant(self, name: str, create: bool) -> Tenant:
        scope = self._scope(name)
        if not create and not scope.table_keys():
            raise no_such_tenant(name)
        return self._tenants.keep(name, self._handle(scope), scope) if type(name) is str else self._handle(scope)

    def _handle(self, scope: LiveScope) -> Tenant:
        return Tenant(scope, self._job_queue, self._enforcer)

    def drop_tenant(self, name: str) -> None:
        scope = self._scope(name)
        # Read before the drop, so that a job submitted after it keeps the tenant in the job queue.
        mark = self._job_queue.entries().get(scope.prefix)
        if not (dropped := scope.drop_all()):
            raise no_such_tenant(name)
        if any(map(is_system, dropped)):
            with Unforkable():
                from keyrange.tenancy import access

            if keys := list(filter(access.is_key, dropped)):
                access.confirm_revoked(scope, keys)
        self._enforcer.recorder.flush(scope.prefix)
        if mark is not None:
            self._job_queue.remove(scope.prefix, mark)

    def load(self, loads: Iterable[tuple["AbstractTable | Collection", Pairs | ArrowData]]) -> None:
        with GuardStack() as held, GuardStack() as publishing:
            started: dict[Engine, Load] = {}
            for target, pairs in loads:
                if (scope := scope_of(target)) is None:
                    raise TypeError(f"load takes (Table or Collection of this store, pairs), not {target!r:.80}")
                if not isinstance(scope, LiveScope) or scope.home is not self._home:
                    raise InvalidInputError(f"{target!r} is from another store, a snapshot or a transaction")
                scope.require_writable()
                held.enter(self._home.stay(scope.prefix))
                engine = self._home.engine_for(scope.prefix)
                if engine not in started:
                    started[engine] = publishing.enter(loading(engine))
                scope.join(started[engine])
                add_to_load(target, started[engine], pairs)
            self._engine.require_writable()

    def set_quota(self, tenant: str, quota: "Quota | None") -> None:
        with Unforkable():
            from keyrange.tenancy.quota import RATES, impose, limits_of

        limits = limits_of(quota)

        def set_rules(scope: TransactionScope) -> None:
            impose(scope, limits)
            if limits.keys() & RATES:
                self._enforcer.rates.prepare()

        self._scope(tenant).atomic(set_rules)

    def set_analytics(self, tenant: str, enabled: bool) -> None:
        scope = self._scope(tenant)
        self._enforcer.recorder.flush(scope.prefix)
        scope.atomic(lambda inside: analytics.switch(inside, bool(enabled)))

    def set_history(self, tenant: str, seconds: float | timedelta | None) -> None:
        self._switch_history(self._scope(tenant), None if seconds is None else seconds_in(seconds, "seconds"))

    def _switch_history(self, scope: LiveScope, seconds: float | None) -> None:
        with Unforkable():
            from keyrange.changes.retention import switch

        scope.atomic(partial(switch, seconds))

    def create_access_key(
        self,
        tenant: str,
        readonly: bool = False,
        *,
        label: str | None = None,
        search_only: bool = False,
        collections: Iterable[str] | None = None,
        columns: Iterable[str] | None = None,
        expires: datetime | timedelta | None = None,
    ) -> str:
        with Unforkable():
            from keyrange.tenancy import access
            from keyrange.tenancy.rights import checked_rights

        rights = checked_rights(readonly, search_only, collections, columns, expires)
        return access.create(self._scope(tenant), rights, label)

    def access_keys(self, tenant: str) -> list["AccessKey"]:
        with Unforkable():
            from keyrange.tenancy import access

        return access.listed(self._scope(tenant))

    def authenticate(self, secret: str) -> Tenant:
        with Unforkable():
            from keyrange.tenancy import access

        self._engine.require_open()
        scope, rights = access.authenticate(self._home, secret)
        if not rights.is_narrow:
            return self._handle(scope)
        with Unforkable():
            from keyrange.narrow.tenant import NarrowTenant

        return cast(Tenant, NarrowTenant(self._handle(scope), rights))

    def revoke_access_key(self, key: str) -> None:
        with Unforkable():
            from keyrange.tenancy import access

        access.revoke(self._home, key)

    def export_tenant(self, name: str, path: Path) -> None:
        with Unforkable():
            from keyrange.tenancy.transfer import export_tenant

        export_tenant(self._scope(name), folder_named(path))

    def import_tenant(self, path: Path, name: str | None = None, replace: bool = False) -> Tenant:
        with Unforkable():
            from keyrange.tenancy.importing import import_into
            from keyrange.tenancy.transfer import Export

        self._engine.require_writable()
        export = Export(folder_named(path))
        name = export.tenant if name is None else name
        import_into(self._scope(name), export, replace=bool(replace))
        return self.tenant(name)

    @abstractmethod
    def _parts(self, tenant: str | None) -> tuple[list[Engine], list[bytes]]:
        """Every engine of the store, and the prefixes of the tenant's tables; an empty one for None."""

    def _erase_leftovers(self, engines: list[Engine], prefixes: list[bytes]) -> list["Problem"]:
        """Deletes what live rows still hold of deleted data, for merging to free. Returns where it could not."""
        with Unforkable():
            from keyrange.maintenance.erasure import erase_leftovers

        for engine in engines:
            engine.require_writable()
        erase = partial(erase_leftovers, self._home, self._engine.folder, prefixes=prefixes)
        return [each for engine in engines for each in erase(engine)]

    def _say_what_remains(self, engines: list[Engine], remains: list["Problem"]) -> list["Problem"]:
        with Unforkable():
            from keyrange.maintenance.erasure import kept_by_repairs

        remains = remains + kept_by_repairs(self._home.folder, engines)
        for each in remains:
            logger().warning("%s", each)
        return remains

    def compact(self, *, progress: Progress | None = None) -> list["Problem"]:
        engines, prefixes = self._parts(None)
        remains = self._erase_leftovers(engines, prefixes)
        for index, engine in enumerate(engines):
            engine.upkeep.compact(share_of(progress, index, len(engines)))
        return self._say_what_remains(engines, remains)

    def reclaim(self, tenant: str | None = None, progress: Progress | None = None) -> "ReclaimReport":
        with Unforkable():
            from keyrange.maintenance.reclaim import ReclaimReport, reclaim

        def reclaim_each() -> list[ReclaimReport]:
            return [reclaim(each, prefixes, share_of(progress, n, len(engines))) for n, each in enumerate(engines)]

        engines, prefixes = self._parts(tenant)
        remains = self._erase_leftovers(engines, prefixes)
        reports = last = reclaim_each()
        # Rewriting records needs room, which there may be only now.
        if remains and len(still := self._erase_leftovers(engines, prefixes)) < len(remains):
            remains, progress = still, None
            reports = reports + (last := reclaim_each())
        problems = [each for report in last for each in report.problems] + self._say_what_remains(engines, remains)
        return ReclaimReport(problems, sum(each.freed for each in reports), sum(each.written for each in reports))

    def health(self) -> "Health":
        with Unforkable():
            from keyrange.maintenance.health import health_of

        self._engine.require_open()
        return health_of(self._engine)

    def _opened_engines(self) -> list[Engine]:
        """The engines that this opening has used so far."""
        return [self._opened_engine]

    def metrics(self) -> dict[str, float]:
        self._engine.require_open()
        return summed(engine.metrics() for engine in self._opened_engines())

    def survey(self, tenant: str | None = None) -> "Survey":
        with Unforkable():
            from keyrange.maintenance.survey import survey

        self._engine.require_open()
        return survey(*self._parts(tenant))

    def close(self) -> None:
        """Syncs the log, and leaves a merge or a job under way for later. Handles then raise ClosedError.

        It may be called from a signal handler, whatever that has interrupted, and waits only briefly for others.
        """
        if self._is_borrowed:
            self._give_back()
            return
        with GuardStack() as last:
            if not self._is_shared:
                # An opening for handles that have come back to this process would otherwise keep the folder in use.
                last.callback(partial(let_go, self._origin))
            last.callback(self._tenants.clear)
            last.callback(self._home.close)
            self._home.folder.patience.hurry()
            if not self._engine.closed:
                self._enforcer.recorder.close()

    def _share(self, store_id: bytes) -> SharedFolder:
        """Makes this the opening of unpickled handles; or closes it, if it is not the store that they came from."""
        self._is_shared = True
        if self._engine.store_id != store_id:
            self.close()
            raise NotFoundError(f"the store that was pickled is no longer at {self.path}; another has taken its place")
        return SharedFolder(self, self._home, self._lend, self._handle, self._settle)

    def _give_back(self) -> None:
        self._kept_tenants, self._is_given_back = {}, True
        self._sync_own_writes()

    def _settle(self) -> None:
        self._enforcer.recorder.flush_all()
        self._sync_own_writes()

    def _sync_own_writes(self) -> None:
        for engine in self._opened_engines():
            engine.sync_own_writes()

    def _recipe(self) -> Recipe:
        self._engine.require_open()
        return store_from, (origin_of(self._home),)

    def __reduce__(self) -> Recipe:
        return by_reference(self, LocalStore._recipe)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}>"


def insides_of(store: object) -> tuple[Home, Engine]:
    """For what works on a whole store from outside: its Home, and the engine that holds what belongs to no tenant."""
    if not isinstance(store, LocalStore):
        raise TypeError(f"store must be an open store, not {type(store).__name__}")
    home, engine = store._home, store._engine  # noqa: SLF001
    engine.require_open()
    return home, engine


def reopen(
    opener: Callable[..., LocalStore], path: str, store_id: bytes, options: tuple[tuple[str, Any], ...]
) -> SharedFolder:
    """Opens the store that a pickle refers to."""

    def opened(**changes: object) -> SharedFolder:
        return opener(path, create=False, **dict(options) | changes)._share(store_id)  # noqa: SLF001

    if not dict(options)["readonly"]:
        # A writer would upgrade and merge another store, and run its jobs, before it was found to be the wrong one.
        opened(readonly=True).close()
    return opened()
