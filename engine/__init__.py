"""An embedded multi-tenant storage engine: each tenant's table is one sorted byte range of a keyfile.

This file exports the public names. docs/architecture.md is the map of the folders; the modules beside this one put them
together:

store                   `open` and Store: all the tenants of one folder.
repairs                 `repair`, of a plain or a sharded store.
localstore              What a plain and a sharded store share.
tenant                  Tenant: one tenant of either.
scoped                  A tenant's tables and collections, and Snapshot and Transaction.
everyday                The compiled bases of the last three.
abstract                The types that plain, sharded and connected stores and tenants all implement.
references              Pickling a handle as a reference, and the openings that unpickled handles share.
localreferences         The pickles of a plain or a sharded store's handles.
jsonform                Records and filters as JSON, for the service and the command line.
namedplace              Moving a search to the place that its text names, for the same two.
taggedjson              Any key or msgpack value as JSON, for the command line and for Arrow.
pydanticforms           Points, hits and pages in users' pydantic models and FastAPI routes.
counts                  The numbers behind `metrics`.
errors, limits, checks  What is raised, the limits that users can meet, and the checks that hold arguments to them.
extras, caches          Optional dependencies, and bounding a cache. Any folder may use these last five.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from keyrange.abstract import AbstractStore, AbstractTenant
from keyrange.errors import (
    ClosedError,
    ConflictError,
    CorruptionError,
    Error,
    InvalidInputError,
    NotFoundError,
    QuotaExceededError,
    RateLimitedError,
    ReadOnlyError,
    StorageError,
    TimedOutError,
    UnavailableError,
    UniqueError,
)
from keyrange.host.forks import Unforkable as _Unforkable
from keyrange.keyfile import Extent
from keyrange.meta.names import is_sharded, is_standby
from keyrange.scoped import Snapshot, Transaction, Usage
from keyrange.store import Store, open
from keyrange.tables.abstract import AbstractTable
from keyrange.tables.arguments import ABSENT
from keyrange.tables.table import Table
from keyrange.tenancy.analytics import SearchReport
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.backups.front import Backups
    from keyrange.backups.point import BackupPoint
    from keyrange.backups.pruning import PruneReport
    from keyrange.changes.change import Change
    from keyrange.changes.feed import Changes
    from keyrange.cluster.node.rebuilding.front import rebuild_cluster
    from keyrange.cluster.node.rebuilding.report import RebuiltShard
    from keyrange.cluster.replicastatus import ReplicaStatus
    from keyrange.cluster.running import run_node
    from keyrange.cluster.store import ConnectedStore, connect
    from keyrange.collections.front import Collection
    from keyrange.geo.box import Box
    from keyrange.geo.point import Point
    from keyrange.importing.front import import_file
    from keyrange.importing.report import ImportReport
    from keyrange.jobs.front import Job, Jobs
    from keyrange.jobs.ledger import JobState, RowError
    from keyrange.maintenance.health import Health
    from keyrange.maintenance.layout import TableLayout
    from keyrange.maintenance.reclaim import ReclaimReport
    from keyrange.maintenance.repair import RepairReport
    from keyrange.maintenance.stats import Stats
    from keyrange.maintenance.survey import FileLayout, Survey
    from keyrange.maintenance.verify import Problem, VerifyReport
    from keyrange.records.columns import Column
    from keyrange.repairs import past_repairs, repair
    from keyrange.search.hit import Hit
    from keyrange.search.page import Page
    from keyrange.search.parsing import ParsedQuery, parse_query
    from keyrange.shards.store import ShardedStore, open_sharded
    from keyrange.tenancy.access import AccessKey
    from keyrange.tenancy.quota import Quota
    from keyrange.tenancy.rights import Rights
    from keyrange.tenancy.transfer import verify_export

# Imported on first use, so that a program with only tables starts sooner.
_LATER = {
    "TableLayout": "maintenance.layout",
    "Backups": "backups.front",
    "BackupPoint": "backups.point",
    "PruneReport": "backups.pruning",
    "Health": "maintenance.health",
    "ReclaimReport": "maintenance.reclaim",
    "FileLayout": "maintenance.survey",
    "Survey": "maintenance.survey",
    "Stats": "maintenance.stats",
    "Problem": "maintenance.verify",
    "VerifyReport": "maintenance.verify",
    "JobState": "jobs.ledger",
    "RowError": "jobs.ledger",
    "RepairReport": "maintenance.repair",
    "repair": "repairs",
    "past_repairs": "repairs",
    "AccessKey": "tenancy.access",
    "Job": "jobs.front",
    "Jobs": "jobs.front",
    "Quota": "tenancy.quota",
    "Rights": "tenancy.rights",
    "ShardedStore": "shards.store",
    "open_sharded": "shards.store",
    "ConnectedStore": "cluster.store",
    "connect": "cluster.store",
    "ReplicaStatus": "cluster.replicastatus",
    "run_node": "cluster.running",
    "rebuild_cluster": "cluster.node.rebuilding.front",
    "RebuiltShard": "cluster.node.rebuilding.report",
    "verify_export": "tenancy.transfer",
    "Change": "changes.change",
    "Changes": "changes.feed",
    "import_file": "importing.front",
    "ImportReport": "importing.report",
    "Box": "geo.box",
    "Collection": "collections.front",
    "Column": "records.columns",
    "Hit": "search.hit",
    "Page": "search.page",
    "ParsedQuery": "search.parsing",
    "Point": "geo.point",
    "parse_query": "search.parsing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module 'keyrange' has no attribute {name!r}")
        with _Unforkable():
            globals()[name] = value = getattr(import_module(f"keyrange.{_LATER[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ABSENT",
    "AbstractStore",
    "AbstractTable",
    "AbstractTenant",
    "AccessKey",
    "BackupPoint",
    "Backups",
    "Box",
    "Change",
    "Changes",
    "ClosedError",
    "Collection",
    "Column",
    "ConflictError",
    "ConnectedStore",
    "CorruptionError",
    "Error",
    "Extent",
    "FileLayout",
    "Health",
    "Hit",
    "ImportReport",
    "InvalidInputError",
    "Job",
    "JobState",
    "Jobs",
    "NotFoundError",
    "Page",
    "ParsedQuery",
    "Point",
    "Problem",
    "PruneReport",
    "Quota",
    "QuotaExceededError",
    "RateLimitedError",
    "ReadOnlyError",
    "RebuiltShard",
    "ReclaimReport",
    "RepairReport",
    "ReplicaStatus",
    "Rights",
    "RowError",
    "SearchReport",
    "ShardedStore",
    "Snapshot",
    "Stats",
    "StorageError",
    "Store",
    "Survey",
    "Table",
    "TableLayout",
    "Tenant",
    "TimedOutError",
    "Transaction",
    "UnavailableError",
    "UniqueError",
    "Usage",
    "VerifyReport",
    "connect",
    "import_file",
    "is_sharded",
    "is_standby",
    "open",
    "open_sharded",
    "parse_query",
    "past_repairs",
    "rebuild_cluster",
    "repair",
    "run_node",
    "verify_export",
]
