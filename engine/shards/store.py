"""`open_sharded` and ShardedStore: a folder of stores, with each tenant on one of them."""

import os
import shutil
from collections.abc import Iterable, Iterator

from keyrange.abstract import Path
from keyrange.arrow import ArrowData
from keyrange.collections.directory import spread_names
from keyrange.collections.front import Collection, backend_of
from keyrange.collections.placement import require_shard_count
from keyrange.compaction.compactor import Progress
from keyrange.errors import CorruptionError, InvalidInputError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.instance.creation import require_nothing_unfinished
from keyrange.instance.engine import Engine
from keyrange.instance.settings import LOG_SIZE, VOLUME_SIZE, Settings
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.keyfile.fs import Folder
from keyrange.localstore import LocalStore, folder_named, share_of
from keyrange.maintenance.backup import backup, require_room_for_backup
from keyrange.maintenance.health import Health, health_of, health_of_shards, unreadable
from keyrange.maintenance.layout import TableLayout, layout
from keyrange.maintenance.stats import Stats, stats
from keyrange.maintenance.verify import Problem, VerifyReport, inside, verify
from keyrange.meta.names import ROUTER, parts_prefix, tenant_name, tenant_prefix
from keyrange.shards import histories, leftovers, reshard, whereabouts
from keyrange.shards.gates import Gates
from keyrange.shards.home import Shards, shard_name
from keyrange.shards.parts import LocalSpread
from keyrange.shards.tenant import ShardedTenant
from keyrange.shards.visiting import visit_idle_shards
from keyrange.tables.abstract import AbstractTable, Pairs
from keyrange.tables.live import LiveScope
from keyrange.tenant import Tenant


def open_sharded(
    path: Path,
    shards: int = 16,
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
) -> "ShardedStore":
    """As `open`, for a folder of many stores. `shards` counts only for a new one; `reshard` changes it later."""
    require_shard_count(shards)
    settings = Settings(readonly, sync, auto_compact, log_size, block_size, timeout, volume_size)
    require_nothing_unfinished(folder := folder_named(path))
    return ShardedStore(Shards(folder, shards, settings, create=create), run_jobs)


def _problem_of_shard(error: CorruptionError | UnavailableError) -> Problem:
    """Why a shard cannot be opened. A wait that was given up says nothing about the shard, and is raised again."""
    if isinstance(error, CorruptionError):
        return Problem.from_error(error)
    if error.contended:
        raise error
    return Problem("the folder is missing", "")


class ShardedStore(LocalStore):
    """Each tenant is whole on one shard, and shards are written side by side. Threads and forks may share it."""

    _opened_home: Shards

    def __init__(self, home: Shards, run_jobs: bool) -> None:
        super().__init__(home, home.router, home.enforcer, home.settings, run_jobs, open_sharded)
        visit_idle_shards(home)

    @property
    def _home(self) -> Shards:
        self._require_not_given_back()
        return self._opened_home

    @property
    def shards(self) -> int:
        return self._home.map().shards

    def shard_of(self, tenant: str) -> int:
        """Where the tenant is now, or would be created."""
        return self._home.shard_of(tenant_prefix(tenant))

    def plan_reshard(self, shards: int) -> reshard.ReshardPlan:
        """What `reshard` would move, and each shard's load before and after. It reads spread collections' ids."""
        require_shard_count(shards)
        return reshard.plan(self._home, shards)

    def reshard(self, shards: int, *, progress: Progress | None = None) -> reshard.Moves:
        """Changes the number of shards, while others go on reading and writing.

        If it is cut off the store stays whole, and the next call finishes it.
        """
        require_shard_count(shards)
        self._engine.require_writable()
        return reshard.reshard(self._home, shards, progress)

    def _handle(self, scope: LiveScope) -> Tenant:
        return ShardedTenant(scope, self._job_queue, self._home)

    def tenants(self) -> list[str]:
        # A tenant that moves meanwhile may be seen on neither shard the first time, but not twice.
        home, found = self._home, set[bytes]()
        before = home.map()
        for _ in range(2):
            found.update(*(reshard.residents(home, shard) for shard in range(home.map().in_use)))
            if before.target is None and home.map() == before:
                break
        return sorted(map(tenant_name, found))

    def drop_tenant(self, name: str) -> None:
        had_parts = spread_names(scope := self._scope(name)) or histories.has_parts(scope)
        if self._home.map().target is not None:
            self._engine.require_writable()
            # Once the tenant has gone, a copy that a reshard has left could pass for its only one.
            with self._home.stay(tenant_prefix(name)):
                reshard.drop_unfinished_copy(self._home, tenant_prefix(name))
        super().drop_tenant(name)
        if had_parts:
            with self._home.gates.without_reshard():
                reshard.drop_leftovers(self._home)

    def _switch_history(self, scope: LiveScope, seconds: float | None) -> None:
        histories.switch_with_parts(self._home, scope, seconds)

    def load(self, loads: Iterable[tuple[AbstractTable | Collection, Pairs | ArrowData]]) -> None:
        def whole_ones() -> Iterator[tuple[AbstractTable | Collection, Pairs | ArrowData]]:
            for target, pairs in loads:
                backend = backend_of(target) if isinstance(target, Collection) else None
                if isinstance(backend, LocalSpread) and backend.home is self._home:
                    target.load(pairs)
                else:
                    yield target, pairs

        super().load(whole_ones())

    def _all_engines(self) -> list[Engine]:
        emptied = (shard for shard in self._home.on_disk() if shard >= self._home.map().in_use)
        return [*self._home.engines(), *map(self._home.engine, emptied), self._engine]

    def _opened_engines(self) -> list[Engine]:
        return self._opened_home.opened_engines()

    def flush(self) -> None:
        for engine in self._all_engines():
            engine.require_writable()
            engine.upkeep.flush()

    def _erase_leftovers(self, engines: list[Engine], prefixes: list[bytes]) -> list[Problem]:
        self._engine.require_writable()
        before = self._home.map()
        remains = leftovers.drop(self._home, prefixes) + super()._erase_leftovers(engines, prefixes)
        # A reshard that has run meanwhile may have moved a tenant to a shard that had been looked at already.
        if self._home.map() != before and leftovers.RESHARDING not in remains:
            remains.append(leftovers.RESHARDING)
        return remains

    def _parts(self, tenant: str | None) -> tuple[list[Engine], list[bytes]]:
        # Every shard, since a tenant that has moved has left dead bytes behind.
        prefixes = [b""] if tenant is None else [tenant_prefix(tenant), parts_prefix(tenant_prefix(tenant))]
        return self._all_engines(), prefixes

    def health(self) -> Health:
        if not (router := super().health()).serving:
            return router
        shards = sorted({*range(self._home.map().in_use), *self._home.on_disk()})
        return health_of_shards([self._health_of(shard) for shard in shards], router)

    def _health_of(self, shard: int) -> Health:
        try:
            return health_of(self._home.engine(shard))
        except (CorruptionError, UnavailableError) as error:
            return unreadable(inside(shard_name(shard), [_problem_of_shard(error)]))

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        own, count = verify(self._engine), self._home.map().in_use
        problems, totals = inside(ROUTER, own.problems), [own[1:]]
        for shard in range(count):
            try:
                report = verify(self._home.engine(shard), share_of(progress, shard, count))
            except (CorruptionError, UnavailableError) as error:
                report = VerifyReport([_problem_of_shard(error)], 0, 0, 0)
            problems += inside(shard_name(shard), report.problems)
            totals.append(report[1:])
        return VerifyReport(problems or self._disagreements(), *map(sum, zip(*totals, strict=True)))

    def _disagreements(self) -> list[Problem]:
        """Between the map and the shards. While a reshard runs, there is no moment at which to compare them."""
        try:
            with self._home.gates.without_reshard(wait=False) as alone:
                if not alone:
                    return []
                return whereabouts.disagreements(self._home)
        except CorruptionError as error:
            return [Problem.from_error(error)]

    def stats(self) -> Stats:
        shards = [stats(engine) for engine in self._home.engines()]
        sums = {name: sum(getattr(each, name) for each in shards) for name in Stats._fields if name != "files"}
        files = {name: size for each in shards for name, size in each.files.items()}
        return Stats(**sums | {"tenants": len(self.tenants())}, files=files)

    def layout(self, tenant: str | None = None) -> list[TableLayout]:
        prefixes = [b""] if tenant is None else [tenant_prefix(tenant), parts_prefix(tenant_prefix(tenant))]
        return sorted(table for engine in self._home.engines() for each in prefixes for table in layout(engine, each))

    def backup(self, path: Path, *, progress: Progress | None = None) -> None:
        """Each shard, and so each tenant, is copied as it is at one moment."""
        destination = require_room_for_backup(self._home.folder, folder_named(path))
        existed = os.path.isdir(destination)
        with self._home.gates.without_reshard():
            if self._home.map().target is not None:
                raise InvalidInputError("a reshard was cut off; finish it before making a backup")
            # The router last, since it is what makes the folder a store.
            engines = [*self._home.engines(), self._engine]
            copies = [os.path.join(destination, os.path.basename(engine.folder.path)) for engine in engines]
            try:
                for index, (engine, copy) in enumerate(zip(engines, copies, strict=True)):
                    backup(engine, copy, share_of(progress, index, len(engines)))
                with Closing(Folder(copies[-1])) as router:
                    Gates(router).make()
            except BaseException:
                for made in copies if existed else [destination]:
                    shutil.rmtree(made, ignore_errors=True)
                raise
