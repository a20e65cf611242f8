"""How jobs are stored: a row each in one hidden table of the tenant, and a table for each upload's records."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from keyrange.encoding.expiry import wall_clock
from keyrange.errors import NotFoundError
from keyrange.meta.names import SYSTEM
from keyrange.tables.scope import Scope
from keyrange.tables.table import Table

JOBS, UPLOAD = SYSTEM + b"jobs", SYSTEM + b"upload "
RECEIVING, QUEUED, RUNNING = UNFINISHED = "receiving", "queued", "running"
DONE, FAILED, CANCELLED = "done", "failed", "cancelled"
ERRORS_KEPT, FINISHED_KEPT = 100, 50

# The fields of JobState, and those that only its steps need.
JobRow = dict[str, Any]


class RowError(NamedTuple):
    """`row` counts an upload's records from 0, and is None in other jobs."""

    row: int | None
    id: str
    message: str


class JobState(NamedTuple):
    """`processed` of about `total` records have been looked at; `applied` were changed and `rejected` refused."""

    id: str
    kind: str
    collection: str
    status: str
    processed: int
    total: int
    applied: int
    rejected: int
    errors: list[RowError]
    error: str | None
    created: datetime
    finished: datetime | None

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return 1.0 if self.status == DONE else min(1.0, self.processed / max(self.total, 1))

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"progress": self.progress, "errors": [error._asdict() for error in self.errors]}


def now() -> datetime:
    """On a cluster's replica it is the shard's time, so that all of them store the same."""
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=wall_clock())


def state_of(entry: JobRow) -> JobState:
    state = JobState._make(entry[name] for name in JobState._fields)
    return state._replace(errors=[RowError._make(error) for error in entry["errors"]])


def ledger(scope: Scope) -> Table:
    return scope.table(JOBS, "str", "msgpack", True)


def upload_name(id: str) -> bytes:
    return UPLOAD + id.encode()


def entries(scope: Scope) -> list[JobRow]:
    """Oldest first."""
    table = scope.find(scope.prefix + JOBS)
    return [] if table is None else sorted(table.values(), key=lambda entry: entry["number"])


def require_possible(id: str) -> None:
    """Raises unless a job could have this id."""
    if not isinstance(id, str):
        raise TypeError(f"a job's id must be str, not {type(id).__name__}")
    if not id.isascii() or len(id) >= 100:
        raise no_such_job(id)


def entry_of(scope: Scope, id: str) -> JobRow:
    require_possible(id)
    table = scope.find(scope.prefix + JOBS)
    entry: JobRow | None = None if table is None else table.get(id)
    if entry is None:
        raise no_such_job(id)
    return entry


def no_such_job(id: str) -> NotFoundError:
    return NotFoundError(f"there is no job {id!r:.100}")


def reject(entry: JobRow, row: int | None, id: object, error: Exception) -> None:
    entry["rejected"] += 1
    if len(entry["errors"]) < ERRORS_KEPT:
        texts = (str(each)[:300].encode(errors="replace").decode() for each in (id, error))
        entry["errors"].append([row, *texts])
