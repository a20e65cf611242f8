"""What a plain and a sharded store share: tenants, and the controls that stand above them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from keyrange.caches import remember
from keyrange.compaction.compactor import Progress
from keyrange.errors import Error, InvalidInputError, NotFoundError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import GuardStack
from keyrange.instance.engine import Engine, Home
from keyrange.jobs.queue import JobQueue
from keyrange.maintenance.layout import TableLayout
from keyrange.maintenance.stats import Stats
from keyrange.maintenance.verify import VerifyReport
from keyrange.meta.names import tenant_prefix
from keyrange.tables.live import LiveScope
from keyrange.tables.loading import Load, loading
from keyrange.tables.scope import Scope
from keyrange.tables.table import Pairs, Table
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy import analytics
from keyrange.tenancy.enforcer import TenantEnforcer
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.collections.front import Collection
    from keyrange.tenancy.access import AccessKey
    from keyrange.tenancy.quota import Quota

CACHED_TENANTS = 2048

Path = str | os.PathLike[str]


def folder_named(path: Path) -> str:
    folder = os.fsdecode(path)
    if not folder or "\0" in folder:
        raise InvalidInputError(f"{folder!r} is not a path")
    return folder


def no_such_tenant(name: str) -> NotFoundError:
    return NotFoundError(f"there is no tenant {name!r}")


class LocalStore(ABC):
    """`engine` holds what belongs to no tenant. Modules that few programs need are imported on first use."""

    def __init__(self, home: Home, engine: Engine, enforcer: TenantEnforcer, run_jobs: bool) -> None:
        self._home, self._engine, self._enforcer = home, engine, enforcer
        self._tenants: dict[str, Tenant] = {}
        try:
            self._job_queue = JobQueue(home, engine, run_jobs)
            self._job_queue.wake()
        except BaseException:
            # The caller gets no store to close, and a flush may be under way.
            with suppress(Error):
                self.close()
            raise

    @property
    @abstractmethod
    def path(self) -> str: ...

    def tenant(self, name: str, create: bool = True) -> Tenant:
        """A handle that can reach this tenant only. The tenant exists once it has a table, collection or setting."""
        self._engine.require_open()
        tenant = self._tenants.get(name) if type(name) is str else None
        if tenant is None:
            tenant = self._handle(LiveScope(self._home, tenant_prefix(name)))
            remember(self._tenants, name, tenant, CACHED_TENANTS)
        if not create and not tenant._scope.table_keys():
            raise no_such_tenant(name)
        return tenant

    def _handle(self, scope: LiveScope) -> Tenant:
        return Tenant(scope, self._job_queue, self._enforcer.recorder)

    @abstractmethod
    def tenants(self) -> list[str]:
        """The names of the tenants, sorted."""

    def drop_tenant(self, name: str) -> None:
        """One small write, whatever the tenant holds. Its quota, keys and jobs go too."""
        scope = self.tenant(name)._scope
        mark = self._job_queue.entries().get(scope.prefix)
        if not scope.drop_all():
            raise no_such_tenant(name)
        self._enforcer.recorder.flush(scope.prefix)
        if mark is not None:
            self._job_queue.remove(scope.prefix, mark)

    def load(self, loads: Iterable[tuple["Table | Collection", Pairs]]) -> None:
        """`load` for many tables and collections of any tenants: all or nothing, on a sharded store for each shard."""
        with GuardStack() as held, GuardStack() as publishing:
            started: dict[Engine, Load] = {}
            for target, pairs in loads:
                scope = getattr(target, "_scope", None)
                if not isinstance(scope, Scope):
                    raise TypeError(f"load takes (Table or Collection, pairs), not {type(target).__name__}")
                if not isinstance(scope, LiveScope) or scope.home is not self._home:
                    raise InvalidInputError(f"{target!r} is from another store, a snapshot or a transaction")
                scope.require_writable()
                held.enter(self._home.stay(scope.prefix))
                engine = self._home.engine_for(scope.prefix)
                if engine not in started:
                    started[engine] = publishing.enter(loading(engine))
                target._add_to(started[engine], pairs)
            self._engine.require_writable()

    def set_quota(self, tenant: str, quota: "Quota | None") -> None:
        """Holds from the next write or search, in every process. None lifts every limit."""
        with Unforkable():
            from keyrange.tenancy.quota import RATES, impose, limits_of

        limits = limits_of(quota)

        def set_rules(scope: TransactionScope) -> None:
            impose(scope, limits)
            if limits.keys() & RATES:
                self._enforcer.rates.prepare()

        self.tenant(tenant)._scope.atomic(set_rules)

    def get_quota(self, tenant: str) -> "Quota":
        """Every field is None if there is none."""
        return self.tenant(tenant).quota()

    def set_analytics(self, tenant: str, enabled: bool) -> None:
        """Starts recording the tenant's searches for its `search_report()`; or stops, and deletes the record."""
        scope = self.tenant(tenant)._scope
        self._enforcer.recorder.flush(scope.prefix)
        scope.atomic(lambda inside: analytics.switch(inside, bool(enabled)))

    def create_access_key(self, tenant: str, readonly: bool = False, *, label: str | None = None) -> str:
        """Returns the secret, once: only its hash is stored."""
        with Unforkable():
            from keyrange.tenancy import access

        return access.create(self.tenant(tenant)._scope, readonly, label)

    def access_keys(self, tenant: str) -> list["AccessKey"]:
        """Oldest first."""
        with Unforkable():
            from keyrange.tenancy import access

        return access.listed(self.tenant(tenant)._scope)

    def authenticate(self, secret: str) -> Tenant:
        """The key's tenant, or NotFoundError. The handle, and all that came from it, ends with the key."""
        with Unforkable():
            from keyrange.tenancy import access

        self._engine.require_open()
        return self._handle(access.authenticate(self._home, secret))

    def revoke_access_key(self, key: str) -> None:
        """Takes the secret or the key's id."""
        with Unforkable():
            from keyrange.tenancy import access

        access.revoke(self._home, key)

    def export_tenant(self, name: str, path: Path) -> None:
        """Writes its tables and collections, as they are at this call, to one checksummed file."""
        with Unforkable():
            from keyrange.tenancy.transfer import export_tenant

        export_tenant(self.tenant(name)._scope, folder_named(path))

    def import_tenant(self, path: Path, name: str | None = None) -> Tenant:
        """All or nothing, into a tenant that has no data; by default the one named in the file."""
        with Unforkable():
            from keyrange.tenancy.transfer import Export

        self._engine.require_writable()
        export = Export(folder_named(path))
        tenant = self.tenant(export.tenant if name is None else name)
        export.import_into(tenant._scope)
        return tenant

    @abstractmethod
    def flush(self) -> None:
        """Turns the log into a segment."""

    @abstractmethod
    def compact(self, *, progress: Progress | None = None) -> None:
        """Rewrites everything into one keyfile, one range per table. Reads and writes go on meanwhile."""

    @abstractmethod
    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Reads every byte. The report's `problems` is empty when the store is sound."""

    @abstractmethod
    def stats(self) -> Stats:
        """Reads the list of tables, and none of their rows."""

    @abstractmethod
    def layout(self, tenant: str | None = None) -> list[TableLayout]:
        """Each table's extents and its live and dead bytes, for one tenant or all."""

    @abstractmethod
    def backup(self, path: Path, *, progress: Progress | None = None) -> None:
        """Copies the store, as it is at this call, into a new or empty folder, and verifies the copy."""

    def close(self) -> None:
        """Syncs the log, and leaves a merge or a job under way for later. Handles then raise ClosedError.

        It may be called from a signal handler, whatever that has interrupted, and waits only briefly for others.
        """
        with GuardStack() as last:
            last.callback(self._home.close)
            self._home.folder.patience.hurry()
            self._tenants.clear()
            if not self._engine.closed:
                self._enforcer.recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r}>"
