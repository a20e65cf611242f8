"""An embedded multi-tenant storage engine: each tenant's table is one sorted byte range of a keyfile."""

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
    UnavailableError,
    UniqueError,
)
from keyrange.keyfile import Extent
from keyrange.maintenance.layout import TableLayout
from keyrange.maintenance.repair import RepairReport, repair
from keyrange.maintenance.stats import Stats
from keyrange.maintenance.verify import Problem, VerifyReport
from keyrange.store import Store, open
from keyrange.tables.table import Table
from keyrange.tenant import Snapshot, Tenant, Transaction, Usage

__all__ = [
    "ClosedError",
    "ConflictError",
    "CorruptionError",
    "Error",
    "Extent",
    "InvalidInputError",
    "NotFoundError",
    "Problem",
    "QuotaExceededError",
    "RateLimitedError",
    "ReadOnlyError",
    "RepairReport",
    "Snapshot",
    "Stats",
    "StorageError",
    "Store",
    "Table",
    "TableLayout",
    "Tenant",
    "Transaction",
    "UnavailableError",
    "UniqueError",
    "Usage",
    "VerifyReport",
    "open",
    "repair",
]
