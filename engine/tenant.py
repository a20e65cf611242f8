"""Tenant, and the snapshots and transactions of one. None of them can name another tenant."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from keyrange.checks import encode_name
from keyrange.errors import InvalidInputError
from keyrange.host.forks import Unforkable
from keyrange.jobs.queue import JobQueue
from keyrange.meta.names import tenant_name
from keyrange.tables.deferred import refuse_deferred
from keyrange.tables.live import LiveScope
from keyrange.tables.nesting import call_as_transaction, refuse_nested
from keyrange.tables.scope import Scope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Table
from keyrange.tables.transaction import TransactionScope, transact
from keyrange.tenancy import analytics

if TYPE_CHECKING:
    from keyrange.collections.front import Collection
    from keyrange.jobs.front import Jobs
    from keyrange.records.columns import Column
    from keyrange.tenancy.quota import Quota

Result = TypeVar("Result")


class Usage(NamedTuple):
    """A tenant's live rows and records, and the bytes of their encoded keys and values, indexes included."""

    records: int
    bytes: int


class TenantReader:
    """The methods that a tenant, its snapshots and its transactions all have."""

    _scope: Scope

    @property
    def name(self) -> str:
        return tenant_name(self._scope.prefix)

    def table(self, name: str, *, keys: str | None = None, values: str | None = None, create: bool = True) -> Table:
        """Opens a table, or creates it with these types: "bytes", "str" or "tuple"; "bytes" or "msgpack"."""
        return self._scope.table(encode_name(name, "table"), keys, values, create)

    def tables(self) -> list[str]:
        """The names of the tables, sorted."""
        return self._scope.table_names()

    def collection(self, name: str) -> "Collection":
        # Collections are imported on first use, so that a program with only tables does not wait for them.
        with Unforkable():
            from keyrange.collections.directory import open_collection

        return open_collection(self._scope, name)

    def collections(self) -> list[str]:
        """The names of the collections, sorted."""
        with Unforkable():
            from keyrange.collections.directory import collection_names

        return collection_names(self._scope)

    def create_collection(
        self, name: str, columns: Iterable["Column"], exist_ok: bool = False, *, spread: bool = False
    ) -> "Collection":
        """Atomic. With `exist_ok`, an existing one must have the same columns. `spread` is for sharded stores."""
        with Unforkable():
            from keyrange.collections.directory import create_collection

        return create_collection(self._scope, name, columns, exist_ok)

    def drop_collection(self, name: str) -> None:
        """One small write, whatever the collection holds."""
        with Unforkable():
            from keyrange.collections.directory import drop_collection

        drop_collection(self._scope, name)

    def drop_table(self, name: str) -> None:
        """One small write, whatever the table holds. Compaction gives the space back."""
        self._scope.drop_table(encode_name(name, "table"))

    def usage(self) -> Usage:
        """Exact. Costs a lookup for each row not yet compacted, the first time."""
        return Usage(*self._scope.snapshot().usage())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class Snapshot(TenantReader):
    """A tenant as it was at one moment. While it lasts, the files of that moment stay on the disk."""

    _scope: SnapshotScope

    def __init__(self, scope: SnapshotScope) -> None:
        self._scope = scope

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._scope.end()


class Transaction(Snapshot):
    """Sees its own writes, and commits them when its `with` block ends without an error. For one thread."""

    _scope: TransactionScope

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                if self._scope.has_writes:
                    refuse_nested((self._scope.home.folder.identity, self._scope.prefix))
                self._scope.finish()
        finally:
            self._scope.end()


class Tenant(TenantReader):
    """A handle on one tenant. Threads may share it, and it keeps working after a fork."""

    _scope: LiveScope

    def __init__(self, scope: LiveScope, job_queue: JobQueue, recorder: analytics.Recorder) -> None:
        self._scope, self._job_queue, self._recorder = scope, job_queue, recorder

    @property
    def jobs(self) -> "Jobs":
        """Background work on this tenant's collections."""
        with Unforkable():
            from keyrange.jobs.front import Jobs

        return Jobs(self._scope, self._job_queue)

    def quota(self) -> "Quota":
        """Only the store can change it."""
        with Unforkable():
            from keyrange.tenancy.quota import Quota

        return Quota(**self._scope.snapshot().rules().quota or {})

    def search_report(self, top: int = 20) -> analytics.SearchReport:
        """Empty unless the store's `set_analytics` is on. Other processes' searches come in within seconds."""
        self._recorder.flush(self._scope.prefix)
        return analytics.report(self._scope, top)

    def snapshot(self) -> Snapshot:
        """Use it in a `with` block. Nothing is copied."""
        scope = self._scope.snapshot()
        scope.engine.scopes.add(scope)
        return Snapshot(scope)

    def transaction(self) -> Transaction:
        """Use it in a `with` block, whose end raises ConflictError if something it read has changed."""
        scope = self._scope.begin()
        scope.engine.scopes.add(scope)
        return Transaction(scope)

    def transact(self, function: Callable[[Transaction], Result], attempts: int = 100) -> Result:
        """Runs `function(transaction)`, again after each conflict, and returns its result.

        The function must do its work when it is called, so not be async, and not write in a second transaction
        of this tenant.
        """
        if not isinstance(attempts, int):
            raise TypeError(f"attempts must be int, not {type(attempts).__name__}")
        if attempts < 1:
            raise InvalidInputError(f"attempts must be at least 1, not {attempts}")
        subject = self._scope.home.folder.identity, self._scope.prefix

        def attempt(scope: TransactionScope) -> Result:
            result = call_as_transaction(subject, function, Transaction(scope))
            if result is not None:
                refuse_deferred(result, scope)
            if scope.has_writes:
                refuse_nested(subject)
            return result

        return transact(self._scope.begin, attempt, attempts)
