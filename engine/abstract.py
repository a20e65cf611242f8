"""What every kind of store and tenant offers: plain, sharded or connected. tables/abstract.py has the same for tables.

A kind that leaves a method out raises InvalidInputError from it; docs/shards.md lists those.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from keyrange.arrow import ArrowData
from keyrange.compaction.compactor import Progress
from keyrange.errors import ClosedError, NotFoundError
from keyrange.scoped import Snapshot, TenantData, Transaction
from keyrange.tables.abstract import AbstractTable, Pairs
from keyrange.tables.table import Result
from keyrange.tenancy.analytics import SearchReport

if TYPE_CHECKING:
    from keyrange.changes.feed import Changes
    from keyrange.collections.front import Collection
    from keyrange.jobs.front import Jobs
    from keyrange.maintenance.health import Health
    from keyrange.maintenance.layout import TableLayout
    from keyrange.maintenance.reclaim import ReclaimReport
    from keyrange.maintenance.stats import Stats
    from keyrange.maintenance.survey import Survey
    from keyrange.maintenance.verify import Problem, VerifyReport
    from keyrange.tenancy.access import AccessKey
    from keyrange.tenancy.quota import Quota
    from keyrange.tenancy.rights import Rights

Path = str | os.PathLike[str]


def no_such_tenant(name: str) -> NotFoundError:
    return NotFoundError(f"there is no tenant {name!r}")


class AbstractTenant(TenantData):
    """A handle on one tenant of any kind of store. Threads may share it, and it keeps working after a fork."""

    @property
    @abstractmethod
    def jobs(self) -> "Jobs":
        """Background work on this tenant's collections."""

    @property
    @abstractmethod
    def rights(self) -> "Rights":
        """What the handle's access key allows; everything, if it came from none. It reads nothing."""

    @abstractmethod
    def check_access(self) -> None:
        """Raises ClosedError once the store is closed, and NotFoundError once the handle's access key is revoked.

        A key that has expired counts as revoked. Every other call checks the same. This one is for a handle that is
        kept between requests, and costs the least.
        """

    @abstractmethod
    def count_request(self) -> None:
        """Does what `check_access` does, and counts one call against `requests_per_second`, or raises RateLimitedError.

        It may run on an event loop: in the place of waiting for a lock, it raises UnavailableError with `contended`.
        """

    @abstractmethod
    def quota(self) -> "Quota":
        """The tenant's limits. They are set through the store's `set_quota`, so a tenant cannot raise its own."""

    @abstractmethod
    def search_report(self, top: int = 20) -> SearchReport:
        """What the tenant has searched for, with the `top` commonest of each list.

        Empty unless the store's `set_analytics` is on. Other processes' searches come in within seconds.
        """

    @abstractmethod
    def cursor(self) -> str:
        """The end of the tenant's history, as URL-safe text. The store's `set_history` must have started one."""

    @abstractmethod
    def changes(self, after: str | None = None, wait: float | timedelta | None = None) -> "Changes":
        """The changes after a cursor, or all that are kept, in the order of their commits; for `for` or `async for`.

        It waits up to `wait` seconds for the first, and ends when there are no more. A cursor that is older than the
        history raises NotFoundError.
        """

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """The tenant as it is at this call, for use in a `with` block. Nothing is copied."""

    @abstractmethod
    def transaction(self) -> Transaction:
        """Starts a transaction, for a `with` block whose end commits it.

        That raises ConflictError if something that the transaction read has changed.
        """

    @abstractmethod
    def transact(self, function: Callable[[Transaction], Result], attempts: int = 100) -> Result:
        """Runs `function(transaction)`, again after each conflict, and returns its result.

        The function must do its work when it is called, so not be async, and not write in a second transaction
        of this tenant.
        """


class AbstractStore(ABC):
    """The tenants of a folder or of a cluster. Threads may share it, and it keeps working after a fork.

    It pickles as a reference that opens the same store, and so do its tenants, tables and collections.
    """

    # An unpickled store only borrows an opening that others share. Closing it gives that back.
    _is_borrowed = _is_given_back = False

    @property
    @abstractmethod
    def closed(self) -> bool: ...

    @property
    def lag(self) -> float | None:
        """For a standby, which `Backups.follow` makes, the age in seconds of the point that it has. Otherwise None."""
        return None

    @abstractmethod
    def tenant(self, name: str, create: bool = True) -> AbstractTenant:
        """A handle confined to this tenant. The tenant exists once it has a table, collection or setting."""

    @abstractmethod
    def tenants(self) -> list[str]:
        """The names of the tenants, sorted."""

    @abstractmethod
    def drop_tenant(self, name: str) -> None:
        """Drops the tenant with its quota, access keys and jobs, in one small write whatever it holds."""

    @abstractmethod
    def load(self, loads: Iterable[tuple["AbstractTable | Collection", Pairs | ArrowData]]) -> None:
        """`load` for many tables and collections of any tenants.

        It is all or nothing: on a sharded store for each shard, and on a connected one for each table.
        """

    @abstractmethod
    def set_quota(self, tenant: str, quota: "Quota | None") -> None:
        """Sets the tenant's limits, from the next write or search on, in every process. None lifts every limit."""

    def get_quota(self, tenant: str) -> "Quota":
        """The tenant's limits. Every field is None if it has no quota."""
        return self.tenant(tenant).quota()

    @abstractmethod
    def set_analytics(self, tenant: str, enabled: bool) -> None:
        """Starts recording the tenant's searches for its `search_report()`; or stops, and deletes the record."""

    @abstractmethod
    def set_history(self, tenant: str, seconds: float | timedelta | None) -> None:
        """Keeps the tenant's changes for that long, from now on, for its `changes()`. None stops and deletes them."""

    @abstractmethod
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
        """Makes an access key for the tenant and returns its secret. Only a hash is stored, so keep the secret.

        It can be confined to searching, to some collections, to some of their columns, and to a time. A key for
        searching or for some columns is read-only. docs/tenancy.md has what each allows.
        """

    @abstractmethod
    def access_keys(self, tenant: str) -> list["AccessKey"]:
        """The tenant's access keys, oldest first."""

    @abstractmethod
    def authenticate(self, secret: str) -> AbstractTenant:
        """A handle on the access key's tenant, or NotFoundError.

        Revoking the key disables the handle and every handle that was opened through it.
        """

    @abstractmethod
    def revoke_access_key(self, key: str) -> None:
        """Takes the secret or the key's id."""

    @abstractmethod
    def export_tenant(self, name: str, path: Path) -> None:
        """Writes the tenant's tables and collections, as they are at this call, to one checksummed file."""

    @abstractmethod
    def import_tenant(self, path: Path, name: str | None = None, replace: bool = False) -> AbstractTenant:
        """Imports an export, all or nothing, into a tenant without rows: by default the one named in the file.

        With `replace`, it takes the place of all the tenant's tables and collections at one moment. The tenant keeps
        its quota, access keys and settings, and open handles go on with the imported rows.
        """

    @abstractmethod
    def flush(self) -> None:
        """Turns the log into a segment."""

    @abstractmethod
    def compact(self, *, progress: Progress | None = None) -> list["Problem"]:
        """Rewrites everything into one keyfile, one range per table. Reads and writes go on meanwhile.

        Afterwards, what had been deleted is in no file, but for the places that it returns, and logs as warnings.
        It needs room for a copy of the live data, and checks that first. For a large store, use `reclaim`.
        """

    @abstractmethod
    def reclaim(self, tenant: str | None = None, progress: Progress | None = None) -> "ReclaimReport":
        """Folds segments in and frees dead bytes, a volume at a time: one tenant's, even if it was dropped, or all.

        Afterwards, what had been deleted from the tenant is in no file, but for the places that the report lists.
        """

    @abstractmethod
    def health(self) -> "Health":
        """Known damage, failed background work, backlog and lack of room. It reads no rows, so it may be polled."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """By name, what this opening has done in this process: conflicts, syncs, stalls, flushes and merges.

        The numbers only grow, and name no tenant. It reads no file and takes no lock, so it may be polled.
        """

    @abstractmethod
    def survey(self, tenant: str | None = None) -> "Survey":
        """The files and tables at one moment, and what `reclaim` would win and write. Damage is only reported."""

    @abstractmethod
    def verify(self, *, progress: Progress | None = None) -> "VerifyReport":
        """Reads every byte. The report's `problems` is empty when the store is sound."""

    @abstractmethod
    def stats(self) -> "Stats":
        """Reads the list of tables, and none of their rows."""

    @abstractmethod
    def layout(self, tenant: str | None = None) -> list["TableLayout"]:
        """Each table's extents and its live and dead bytes, for one tenant or all."""

    @abstractmethod
    def backup(self, path: Path, *, progress: Progress | None = None) -> None:
        """Copies the store, as it is at this call, into a new or empty folder, and verifies the copy."""

    @abstractmethod
    def close(self) -> None:
        """Closes the store, after which its handles raise ClosedError.

        It may be called from a signal handler, whatever that has interrupted.
        """

    def _require_not_given_back(self) -> None:
        if self._is_given_back:
            raise ClosedError("the store is closed")

    def _twin(self, **changes: object) -> Self:
        """Another object for the same opening."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **changes)
        return twin

    def _lend(self) -> Self:
        return self._twin(_is_borrowed=True)

    def __copy__(self) -> Self:
        return self._twin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
