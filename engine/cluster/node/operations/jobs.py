"""Submitting, advancing and ending jobs. Each is one transaction, so a job is at the same point on every replica.

A transaction writes to only one tenant, so the job queue is written just before the one that stores a job. A crash
between the two leaves a tenant in the queue without a job, never a job that is not noticed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from keyrange.checks import from_later_release
from keyrange.cluster.node.operations.operation import IncomingWrite, as_read, as_write
from keyrange.cluster.protocol import MILLION
from keyrange.collections.directory import open_collection
from keyrange.errors import NotFoundError, QuotaExceededError
from keyrange.instance.engine import Engine
from keyrange.jobs import ending, ledger, steps, submitting
from keyrange.jobs.ledger import JobRow, JobState
from keyrange.jobs.queue import JobQueue
from keyrange.jobs.submitting import JobTarget
from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.records import wire
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope

# A hidden table of no tenant. Its one row has the sequence of the shard's last step, and the node that proposed that.
STEPPED = SYSTEM + b"stepped"
# Nobody can tell whether an upload's client has died. Once nothing has come for the first number of seconds, the upload
# is not listed, and is forgotten if another job needs its room. After the second it is forgotten anyway.
SILENT_SECONDS, FORGOTTEN_SECONDS = 30, 24 * 3600
# The results of a step. A job is BLOCKED by a pending change of columns, which `settle_columns` ends.
GOES_ON, ENDED, BLOCKED = range(3)


def is_silent(entry: JobRow, now: int, seconds: int = SILENT_SECONDS) -> bool:
    return bool(entry["status"] == ledger.RECEIVING and entry.get("heard", 0) + seconds * MILLION < now)


def mark_at(sequence: int) -> bytes:
    """The mark in the job queue of a tenant that this message has enqueued."""
    return sequence.to_bytes(8)


def last_step(engine: Engine) -> tuple[int, str | None]:
    table = LiveScope(engine, STORE_PREFIX).find(STORE_PREFIX + STEPPED)
    sequence, node = (0, None) if table is None else table.get(b"", (0, None))
    return sequence, node


def _enqueue(scope: TransactionScope, write: IncomingWrite) -> None:
    JobQueue(scope.engine, scope.engine).put(scope.prefix, mark_at(write.sequence))


def _target(scope: SnapshotScope, collection: str) -> JobTarget:
    return submitting.target_of(open_collection(scope, collection).read())


def _making_room(scope: TransactionScope, id: str, store: Callable[[], None]) -> None:
    """Calls `store` for the job `id`. Silent uploads give way if it does not fit beside them."""
    try:
        store()
    except QuotaExceededError:
        for entry in ledger.entries(scope):
            if entry["id"] != id and is_silent(entry, scope.clock):
                ending.forget(scope, entry)
        store()


def _enter(scope: TransactionScope, entry: JobRow) -> None:
    is_abandoned = partial(is_silent, now=scope.clock, seconds=FORGOTTEN_SECONDS)
    _making_room(scope, entry["id"], partial(submitting.enter, scope, entry, is_abandoned))


def _submit_job(
    scope: TransactionScope, write: IncomingWrite, id: str, kind: str, collection: str, arguments: bytes
) -> None:
    try:
        steps.require_known_job(kind, arguments)
    except wire.UnknownTermError as unknown:
        raise from_later_release(unknown.term) from None
    _enter(scope, submitting.new_entry(id, kind, _target(scope, collection), arguments))
    _enqueue(scope, write)


def _receive_upload(
    scope: TransactionScope, write: IncomingWrite, id: str, opening: list[Any] | None, size: int, tally: JobRow | None
) -> None:
    """Takes one part of an upload, which has `size` bytes with it. The last part has the `tally` of UploadIntake.

    The first has the `opening`: the name and the identity of the collection for which its rows were encoded.
    """
    if opening is not None:
        collection, identity = opening
        if (target := _target(scope, collection)).identity.encode() != identity:
            raise NotFoundError(f"collection {collection!r} was dropped or replaced as the upload began")
        _enter(scope, submitting.new_upload(id, target))
    elif not any(each["id"] == id and each["status"] == ledger.RECEIVING for each in ledger.entries(scope)):
        raise NotFoundError(f"the upload of job {id} was cancelled, or was given up while nothing came of it")
    _making_room(scope, id, partial(submitting.reserve, scope, id, size=size, heard=scope.clock))
    scope.table(ledger.upload_name(id), None, None, False).put_many(write.items)
    if tally is not None:
        _making_room(scope, id, partial(submitting.queue_received, scope, id, tally))
    if opening is not None or tally is not None:
        _enqueue(scope, write)


def _forget_upload(scope: TransactionScope, _: IncomingWrite, id: str, only_if_silent: bool = False) -> None:
    if not only_if_silent or is_silent(ledger.entry_of(scope, id), scope.clock, FORGOTTEN_SECONDS):
        submitting.forget_unless_queued(scope, id)


def _step_job(scope: TransactionScope, write: IncomingWrite, id: str, most: int, node: str) -> int:
    """Takes a job up to `most` records further from wherever it is, so two nodes may propose steps at once."""
    # Also for a step that is then refused: the other nodes need not step in for one that waits for the tenant's rate.
    LiveScope(scope.engine, STORE_PREFIX).table(STEPPED, "bytes", "msgpack", True).put(b"", [write.sequence, node])
    try:
        steps.advance(scope, id, most)
    except steps.NotYet:
        return BLOCKED
    return GOES_ON if ledger.entry_of(scope, id)["status"] in ledger.UNFINISHED else ENDED


def _job_target(scope: SnapshotScope, collection: str) -> list[Any]:
    name, identity, schema, records, quota = _target(scope, collection)
    return [name, identity.encode(), schema.definition.encode(), records, quota]


def _job_state(scope: SnapshotScope, id: str) -> JobRow:
    entry = ledger.entry_of(scope, id)
    return {name: entry[name] for name in JobState._fields}


def _jobs(scope: SnapshotScope) -> list[list[str]]:
    return [[each["id"], each["collection"]] for each in ledger.entries(scope) if not is_silent(each, scope.clock)]


READS = {"job_target": as_read(_job_target), "job_state": as_read(_job_state), "jobs": as_read(_jobs)}
WRITES = {
    "submit_job": as_write(_submit_job),
    "receive_upload": as_write(_receive_upload, takes_items=True),
    "forget_upload": as_write(_forget_upload),
    "step_job": as_write(_step_job),
    "fail_job": as_write(lambda scope, _, id, error: ending.stop(scope, id, ledger.FAILED, error)),
    "cancel_job": as_write(lambda scope, _, id: ending.stop(scope, id, ledger.CANCELLED)),
}
