"""`repair`: making a damaged store sound again, with all that can still be read and an account of the rest.

It goes from the bottom up: each folder's files; in a sharded store the map and where the tenants are; and then what
each tenant's tables must agree on. Every step can be made again, so a repair that was cut off is simply run again.
"""

import os

from keyrange.abstract import Path
from keyrange.errors import InvalidInputError
from keyrange.host.guards import Closing
from keyrange.host.patience import Patience
from keyrange.instance.creation import make_store_anew, open_folder, require_no_unfinished_copy
from keyrange.instance.engine import open_engine
from keyrange.instance.settings import LOG_SIZE, Settings
from keyrange.jobs.queue import JobQueue
from keyrange.keyfile.fs import Folder
from keyrange.localstore import folder_named
from keyrange.maintenance.findings import Findings
from keyrange.maintenance.mending import mend_tenants, unqueued_tenants
from keyrange.maintenance.repair import RepairReport, alone, problems_in, repair_files, report_of
from keyrange.maintenance.verify import Problem
from keyrange.meta.names import (
    APPLIED,
    CATALOG,
    LOST_ROWS,
    ROUTER,
    SHARD,
    STORE_PREFIX,
    UNFINISHED_REPAIR,
    is_standby,
    tenant_name,
)
from keyrange.shards import resettling, whereabouts
from keyrange.shards.home import Shards
from keyrange.shards.respreading import mend_spread_collections
from keyrange.tables.live import LiveScope

MENDING = Settings(auto_compact=False)


def repair(path: Path) -> RepairReport:
    """Rewrites a damaged store from what is readable. Nobody may have it open.

    It needs room for a copy, unless only Table.meta is damaged. The report is also kept in the store.
    """
    require_no_unfinished_copy(folder_named(path))
    if is_standby(path):
        raise InvalidInputError(f"{path} is a standby; delete it and follow the backups again, or promote it first")
    with Closing(open_folder(folder_named(path), Patience(), create=False)) as folder:
        folder.model = folder.directory.status()
        findings = Findings.read(folder)
        shards = sorted(name for name in folder.names() if name.removeprefix(SHARD).isdecimal() and SHARD in name)
        if not folder.has(CATALOG) and any(_has_store(folder, part) for part in (ROUTER, *shards)):
            _repair_sharded(findings, shards)
        else:
            _repair_plain(findings)
        if folder.has(UNFINISHED_REPAIR):
            findings.finish()
        return report_of(findings)


def past_repairs(path: Path) -> list[RepairReport]:
    """The reports of the store's repairs, oldest first, for as long as their `damaged-*` folders are kept."""
    with Closing(open_folder(folder_named(path), Patience(), create=False)) as folder:
        return list(map(report_of, Findings.past(folder)))


def _repair_plain(findings: Findings) -> None:
    folder = findings.folder
    if found := problems_in(folder.path):
        repair_files(findings, "", found)
    if folder.has(UNFINISHED_REPAIR):
        with Closing(open_engine(folder.path, MENDING, create=False)) as engine:
            mend_tenants(findings, engine, JobQueue(engine, engine))
            is_replica = LiveScope(engine, STORE_PREFIX).snapshot().find(STORE_PREFIX + APPLIED) is not None
        if is_replica and findings.lost and not folder.has(LOST_ROWS):
            folder.write_file(LOST_ROWS, b"")
            folder.sync()


def _has_store(folder: Folder, part: str) -> bool:
    path = folder.path_of(part)
    return os.path.isdir(path) and any(name == CATALOG or name[:1].isdecimal() for name in os.listdir(path))


def _repair_sharded(findings: Findings, shards: list[str]) -> None:
    folder = findings.folder
    for path in map(folder.path_of, (ROUTER, *shards)):
        if os.path.islink(path) and not os.path.exists(path):
            raise InvalidInputError(f"{path} is a link that leads nowhere; mount its disk, or delete the link")
    if not _has_store(folder, ROUTER):
        findings.note([Problem("the router is missing", ROUTER)])
        make_store_anew(folder, ROUTER, LOG_SIZE)
    damaged = {part: problems_in(folder.path_of(part)) for part in (ROUTER, *shards) if _has_store(folder, part)}
    found = [] if any(damaged.values()) else _disagreements(folder.path)
    if not (found or any(damaged.values()) or folder.has(UNFINISHED_REPAIR)):
        return
    # Whoever has the store open has the router open, but perhaps none of the damaged shards.
    with alone(folder.path_of(ROUTER)):
        pass
    for part, problems in damaged.items():
        if problems:
            repair_files(findings, part, problems)
    findings.note(found)
    with Closing(Shards(folder.path, 1, MENDING, create=False, repairing=True)) as home:
        resettling.restore_map(home, findings)
        resettling.resettle(home, findings)
        mend_spread_collections(home, findings)
        for shard in home.on_disk():
            mend_tenants(findings, home.engine(shard), JobQueue(home, home.router))


def _disagreements(path: str) -> list[Problem]:
    """What is wrong between the parts of a sharded store, each of which is sound."""
    with Closing(Shards(path, 1, Settings(readonly=True), create=False, repairing=True)) as home:
        if found := resettling.map_problems(home):
            return found
        if missing := set(range(home.map().in_use)).difference(home.on_disk()):
            return [Problem(f"shard {shard} is missing", "") for shard in sorted(missing)]
        with home.gates.without_reshard():
            if found := whereabouts.disagreements(home):
                return found
        queue = JobQueue(home, home.router)
        names = [tenant_name(prefix) for engine in home.engines() for prefix in unqueued_tenants(engine, queue)]
        return [Problem(f"tenant {name!r} has jobs, but is not in the list of those", ROUTER, name) for name in names]
