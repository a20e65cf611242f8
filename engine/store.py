"""Store, and `open`."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.maintenance.backup import backup
from keyrange.maintenance.layout import TableLayout, layout
from keyrange.maintenance.stats import Stats, stats
from keyrange.maintenance.verify import VerifyReport, verify
from keyrange.meta.names import prefix_of, tenant_prefix
from keyrange.tables.engine import Engine
from keyrange.tables.live import LiveScope
from keyrange.tables.loading import Load
from keyrange.tables.logfiles import split_position
from keyrange.tables.scope import Scope
from keyrange.tables.settings import LOG_SIZE, Settings
from keyrange.tables.table import Pairs, Table
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.collections.front import Collection

CACHED_TENANTS = 2048


def open(
    path: str | os.PathLike[str],
    *,
    create: bool = True,
    readonly: bool = False,
    sync: bool = True,
    auto_compact: bool = True,
    log_size: int = LOG_SIZE,
    block_size: int = BLOCK_SIZE,
) -> "Store":
    """Opens the store in a folder on a local disk. Any number of processes may do so at once.

    With `sync`, an acknowledged write survives power loss; without, the death of the process.
    """
    folder = os.fsdecode(path)
    if not folder or "\0" in folder:
        raise InvalidInputError(f"{folder!r} is not a path")
    return Store(Engine(folder, Settings(readonly, sync, auto_compact, log_size, block_size), create=create))


class Store:
    """All tenants of one folder. Threads may share it, and it keeps working after a fork."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tenants: dict[str, Tenant] = {}

    @property
    def path(self) -> str:
        return self._engine.folder

    def tenant(self, name: str, create: bool = True) -> Tenant:
        """A handle that can reach this tenant only. The tenant exists once it has a table."""
        self._engine.require_open()
        tenant = self._tenants.get(name) if type(name) is str else None
        if tenant is None:
            tenant = Tenant(LiveScope(self._engine, tenant_prefix(name)))
            if len(self._tenants) >= CACHED_TENANTS:
                self._tenants.clear()
            self._tenants[name] = tenant
        if not create and not tenant._scope.table_keys():
            raise _no_such_tenant(name)
        return tenant

    def tenants(self) -> list[str]:
        """The names of the tenants, sorted."""
        view, position = self._engine.follower.now()
        keys = view.table_keys(b"", split_position(position)[1])
        return sorted({prefix_of(key)[1:].decode() for key in keys})

    def drop_tenant(self, name: str) -> None:
        """One small write, whatever the tenant holds. Compaction gives the space back."""
        if not self.tenant(name)._scope.drop_all():
            raise _no_such_tenant(name)

    def load(self, loads: Iterable[tuple["Table | Collection", Pairs]]) -> None:
        """`load` for many tables and collections of any tenants: one segment and one commit, all or nothing."""
        with Load(self._engine) as load:
            for target, pairs in loads:
                scope = getattr(target, "_scope", None)
                if not isinstance(scope, Scope):
                    raise TypeError(f"load takes (Table or Collection, pairs), not {type(target).__name__}")
                if not isinstance(scope, LiveScope) or scope.home is not self._engine:
                    raise InvalidInputError(f"{target!r} is from another store, a snapshot or a transaction")
                scope.require_writable()
                target._add_to(load, pairs)

    def flush(self) -> None:
        """Turns the log into a segment."""
        self._engine.require_writable()
        self._engine.upkeep.flush()

    def compact(self, *, progress: Progress | None = None) -> None:
        """Rewrites everything into one keyfile, one range per table. Reads and writes go on meanwhile."""
        self._engine.require_writable()
        self._engine.upkeep.compact(progress)

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Reads every byte. The report's `problems` is empty when the store is sound."""
        return verify(self._engine, progress)

    def stats(self) -> Stats:
        """Reads the list of tables, and none of their rows."""
        return stats(self._engine)

    def layout(self, tenant: str | None = None) -> list[TableLayout]:
        """Each table's extents and its live and dead bytes, for one tenant or all."""
        return layout(self._engine, b"" if tenant is None else tenant_prefix(tenant))

    def backup(self, path: str | os.PathLike[str], *, progress: Progress | None = None) -> None:
        """Copies the store, as it is at this call, into a new or empty folder, and verifies the copy."""
        backup(self._engine, os.fsdecode(path), progress)

    def close(self) -> None:
        """Syncs the log and abandons a merge under way. Handles then raise ClosedError."""
        self._engine.close()
        self._tenants.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self.path!r}>"


def _no_such_tenant(name: str) -> NotFoundError:
    return NotFoundError(f"there is no tenant {name!r}")
