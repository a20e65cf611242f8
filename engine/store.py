"""`open` and Store: a plain store, whose tenants all share one folder's files."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.abstract import Path
from keyrange.compaction.compactor import Progress
from keyrange.errors import InvalidInputError
from keyrange.host.forks import Unforkable
from keyrange.instance.creation import require_nothing_unfinished
from keyrange.instance.engine import Engine, open_engine
from keyrange.instance.settings import LOG_SIZE, VOLUME_SIZE, Settings
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.localstore import LocalStore, folder_named
from keyrange.meta.names import is_sharded, tenant_name, tenant_prefix
from keyrange.tenancy.enforcer import TenantEnforcer
from keyrange.tending.rounds import tend

if TYPE_CHECKING:
    from keyrange.maintenance.layout import TableLayout
    from keyrange.maintenance.stats import Stats
    from keyrange.maintenance.verify import VerifyReport


def open(
    path: Path,
    *,
    create: bool = True,
    readonly: bool = False,
    sync: bool = True,
    auto_compact: bool = True,
    run_jobs: bool = True,
    log_size: int = LOG_SIZE,
    block_size: int = BLOCK_SIZE,
    timeout: float | None = None,
    volume_size: int = VOLUME_SIZE,
) -> "Store":
    """Opens the store in a folder on a local disk. Any number of processes may do so at once.

    With `sync`, an acknowledged write survives power loss; without, the death of the process.
    A call that has waited `timeout` seconds for another thread or process raises UnavailableError.
    Loads and merges write files of at most `volume_size` bytes.
    """
    require_nothing_unfinished(folder := folder_named(path))
    if is_sharded(folder):
        raise InvalidInputError(f"{folder} is a sharded store; open it with open_sharded")
    settings = Settings(readonly, sync, auto_compact, log_size, block_size, timeout, volume_size)
    return Store(open_engine(folder, settings, create=create), run_jobs)


class Store(LocalStore):
    """All tenants of one folder. Threads may share it, and it keeps working after a fork."""

    def __init__(self, engine: Engine, run_jobs: bool, tending_clock: Callable[[], int] | None = None) -> None:
        engine.enforcer = enforcer = TenantEnforcer(engine, engine)
        tend(engine, engine, tending_clock)
        super().__init__(engine, engine, enforcer, engine.settings, run_jobs, open)

    def tenants(self) -> list[str]:
        return sorted(map(tenant_name, self._engine.tenant_prefixes()))

    def flush(self) -> None:
        self._engine.require_writable()
        self._engine.upkeep.flush()

    def _parts(self, tenant: str | None) -> tuple[list[Engine], list[bytes]]:
        return [self._engine], [b"" if tenant is None else tenant_prefix(tenant)]

    def verify(self, *, progress: Progress | None = None) -> "VerifyReport":
        with Unforkable():
            from keyrange.maintenance.verify import verify

        return verify(self._engine, progress)

    def stats(self) -> "Stats":
        with Unforkable():
            from keyrange.maintenance.stats import stats

        return stats(self._engine)

    def layout(self, tenant: str | None = None) -> list["TableLayout"]:
        with Unforkable():
            from keyrange.maintenance.layout import layout

        return layout(self._engine, b"" if tenant is None else tenant_prefix(tenant))

    def convert(self, path: Path, shards: int = 16, *, progress: Progress | None = None) -> None:
        """Copies the store into a new sharded one, with each tenant's quota, access keys, settings, jobs and history.

        `path` is a new or empty folder. Each tenant is copied as it is at one moment, so stop the writers first.
        """
        with Unforkable():
            from keyrange.shards.converting import convert

        convert(self._engine, folder_named(path), shards, progress)

    def backup(self, path: Path, *, progress: Progress | None = None) -> None:
        with Unforkable():
            from keyrange.maintenance.backup import backup

        backup(self._engine, folder_named(path), progress)
