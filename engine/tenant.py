"""Tenant: one tenant of a store on this machine."""

from collections.abc import Callable
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING

from keyrange.abstract import AbstractTenant
from keyrange.errors import InvalidInputError
from keyrange.everyday import TenantCalls
from keyrange.host.forks import Unforkable
from keyrange.jobs.queue import JobQueue
from keyrange.limits import COLLECTION_WEIGHT
from keyrange.scoped import ScopedData, Snapshot, Transaction, Usage
from keyrange.tables.live import LiveScope
from keyrange.tables.misuse.deferred import refuse_deferred
from keyrange.tables.misuse.nesting import call_as_transaction, refuse_nested
from keyrange.tables.table import Result
from keyrange.tables.transaction import TransactionScope, transact
from keyrange.tenancy import analytics
from keyrange.tenancy.enforcer import TenantEnforcer

if TYPE_CHECKING:
    from keyrange.changes.feed import Changes
    from keyrange.collections.front import Collection
    from keyrange.jobs.front import Jobs
    from keyrange.tenancy.quota import Quota
    from keyrange.tenancy.rights import Rights

# Pickles made by version 0.1.0 look for Usage here.
__all__ = ["Tenant", "Usage"]

# A collection's handle counts as one more in the cache for every so many bytes of its schema. Above the second number
# of bytes every handle does, since any of them may be the last to keep the schema alive.
HANDLE_BYTES, LARGE_SCHEMA = 2048, 64 << 10


class Tenant(TenantCalls, ScopedData, AbstractTenant):
    """A handle on one tenant. Threads may share it, and it keeps working after a fork."""

    __slots__ = "_enforcer", "_job_queue"
    _scope: LiveScope
    _snapshot_type, _transaction_type = Snapshot, Transaction

    def __init__(self, scope: LiveScope, job_queue: JobQueue, enforcer: TenantEnforcer) -> None:
        super().__init__(scope)
        self._job_queue, self._enforcer = job_queue, enforcer

    @cached_property
    def rights(self) -> "Rights":
        with Unforkable():
            from keyrange.tenancy.rights import Rights

        return Rights(readonly=self._scope.readonly, expires=self._scope.expires)

    @property
    def jobs(self) -> "Jobs":
        with Unforkable():
            from keyrange.jobs.front import Jobs
            from keyrange.jobs.local import LocalJobBackend

        return Jobs(LocalJobBackend(self._scope, self._job_queue))

    def collection(self, name: str) -> "Collection":
        kept: Collection | None = self._scope.kept_collection(name)
        return self._open_collection(name) if kept is None else kept

    def _open_collection(self, name: str) -> "Collection":
        with Unforkable():
            from keyrange.collections.directory import open_collection
            from keyrange.collections.front import Collection

        collection = Collection(backend := open_collection(self._scope, name))
        schema = backend.schema()
        # Collections with the same columns share a Schema, which is most of their memory. The first one pays for it.
        weight = COLLECTION_WEIGHT + len(schema.columns) * (not schema.is_weighed)
        if not schema.is_weighed or schema.size > LARGE_SCHEMA:
            weight += schema.size // HANDLE_BYTES
        schema.is_weighed = True
        self._scope.keep_collection(name, collection, partial(backend.stands_with, schema), weight)
        return collection

    def check_access(self) -> None:
        self._scope.check_access()

    def count_request(self) -> None:
        if (rate := self._scope.request_rate()) is not None:
            self._enforcer.admit_request(self._scope.prefix, rate)

    def quota(self) -> "Quota":
        with Unforkable():
            from keyrange.tenancy.quota import quota_in

        return quota_in(self._scope.snapshot().rules())

    def search_report(self, top: int = 20) -> analytics.SearchReport:
        self._enforcer.recorder.flush(self._scope.prefix)
        return analytics.report(self._scope, top)

    def cursor(self) -> str:
        with Unforkable():
            from keyrange.changes.feed import cursor_at

        return cursor_at(self._scope.home, self._scope.snapshot())

    def changes(self, after: str | None = None, wait: float | timedelta | None = None) -> "Changes":
        with Unforkable():
            from keyrange.changes.feed import Changes

        return Changes(self._scope, after, wait)

    def snapshot(self) -> Snapshot:
        snapshot: Snapshot = self._snapshot()
        return snapshot

    def transaction(self) -> Transaction:
        transaction: Transaction = self._transaction()
        return transaction

    def transact(self, function: Callable[[Transaction], Result], attempts: int = 100) -> Result:
        if not isinstance(attempts, int):
            raise TypeError(f"attempts must be int, not {type(attempts).__name__}")
        if attempts < 1:
            raise InvalidInputError(f"attempts must be at least 1, not {attempts}")
        subject = self._scope.home.folder.identity, self._scope.prefix

        def attempt(scope: TransactionScope) -> Result:
            scope.hand_out(self._scope.guard)
            transaction = Transaction(scope)
            result = call_as_transaction(subject, function, transaction)
            if result is not None:
                refuse_deferred(result, transaction, scope)
            if scope.has_writes:
                refuse_nested(subject)
            return result

        return transact(self._scope.begin, attempt, attempts)


def scope_of_tenant(tenant: Tenant) -> LiveScope:
    """The tenant's scope, for the rest of the package. It is not a method, so that users do not see it."""
    return tenant._scope  # noqa: SLF001
