"""One step of a job. Its writes and its progress are one transaction, so no row is ever applied twice."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from keyrange.errors import InvalidInputError, NotFoundError, UniqueError
from keyrange.indexing import changes
from keyrange.indexing.writing import Writing
from keyrange.jobs import ledger
from keyrange.jobs.ledger import JobRow
from keyrange.layers.scan import scan_rows
from keyrange.meta.rows import Identity
from keyrange.records import wire
from keyrange.records.definition import RECORDS
from keyrange.records.reading import collection_start
from keyrange.search.selection import still_matching
from keyrange.search.values.where import filter_for
from keyrange.tables.transaction import TransactionScope

STEP_BYTES = 1 << 20
# Looking at a record costs far less than changing one.
LOOKS_PER_CHANGE = 20

# The number in the upload, the id, and the stored record or None to delete it.
RecordChange = tuple[int | None, bytes, bytes | None]


class NotYet(Exception):
    """Another change of the same collection's columns is under way."""


def _writing(scope: TransactionScope, entry: JobRow) -> Writing:
    return Writing(scope, collection_start(scope.prefix, entry["collection"]), Identity.decode(entry["identity"]))


def _apply(scope: TransactionScope, entry: JobRow, rows: list[RecordChange]) -> None:
    """Applies the rows as one batch; or, if that is refused, one by one, noting in `entry` those that fail."""

    def apply(some: Iterable[RecordChange]) -> None:
        writing, batch = _writing(scope, entry), {id: stored for _, id, stored in some}
        for stored in filter(None, batch.values()):
            writing.schema.check(stored)
        writing.apply(batch)

    try:
        apply(rows)
        entry["applied"] += len(rows)
    except (InvalidInputError, UniqueError):
        for row in rows:
            try:
                apply([row])
                entry["applied"] += 1
            except (InvalidInputError, UniqueError) as error:
                ledger.reject(entry, row[0], row[1].decode(), error)


def _upload(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    upload = scope.table(ledger.UPLOAD + entry["id"].encode(), None, None, False)
    rows: list[RecordChange] = []
    size = 0
    for key, stored in upload.scan(entry["reached"], limit=most):
        rows.append((int.from_bytes(key[:8]), key[8:], stored))
        entry["reached"] = key + b"\0"
        if (size := size + len(stored)) > STEP_BYTES:
            break
    _apply(scope, entry, rows)
    entry["processed"] += len(rows)
    return not rows


def _change_matches(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    where, new_values = wire.unpack(entry["arguments"])
    writing = _writing(scope, entry)
    accepts = filter_for(writing.schema, where).accepts
    ids, looked, size = [], 0, 0
    # Not noted as a read: records that do not match may change freely meanwhile.
    for id, stored in scan_rows(writing.layer(RECORDS), entry["reached"]):
        looked, entry["reached"] = looked + 1, id + b"\0"
        if accepts(stored):
            ids.append(id)
            size += len(stored)
        if len(ids) == most or looked == most * LOOKS_PER_CHANGE or size > STEP_BYTES:
            break
    rows: list[RecordChange] = [
        (None, id, None if new_values is None else writing.schema.changed(stored, new_values))
        for id, stored in still_matching(writing, where, ids)
    ]
    _apply(scope, entry, rows)
    entry["processed"] += looked
    return not looked


def edit_of(kind: str, arguments: Any) -> changes.Edit:
    return changes.altering(*arguments) if kind == "add_index" else changes.dropping(arguments)


def _change_columns(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    writing = _writing(scope, entry)
    if entry["change"] is None:
        if writing.schema.definition.pending is not None:
            raise NotYet
        entry["change"] = changes.begin(writing, edit_of(entry["kind"], wire.unpack(entry["arguments"])), by_job=True)
        return entry["change"] is None
    done = changes.advance(writing, entry["change"], most)
    entry["processed"] += done or 0
    return done is None


# Each returns whether the job is done.
STEPS: dict[str, Callable[[TransactionScope, JobRow, int], bool]] = {
    "upload": _upload,
    "delete_where": _change_matches,
    "update_where": _change_matches,
    "add_index": _change_columns,
    "drop_columns": _change_columns,
}


def advance(scope: TransactionScope, id: str, most: int) -> None:
    entry = ledger.entry_of(scope, id)
    if entry["status"] not in (ledger.QUEUED, ledger.RUNNING):
        return
    quota = scope.standing_rules().quota or {}
    # Half of the rate is left to the tenant's live writes.
    most = max(1, int(min(most, quota.get("max_batch_records", most), quota.get("writes_per_second", 2 * most) / 2)))
    if STEPS[entry["kind"]](scope, entry, most):
        ledger.finish(scope, entry, ledger.DONE)
    else:
        ledger.ledger(scope).put(id, entry | {"status": ledger.RUNNING})


def stop(scope: TransactionScope, id: str, status: str, error: str | None = None) -> bool:
    """Ends a job with `status`. What it applied stays, but a half-built index goes. False if it had ended already."""
    entry = ledger.entry_of(scope, id)
    if entry["status"] not in ledger.UNFINISHED:
        return False
    if entry["change"] is not None:
        with suppress(NotFoundError):
            changes.abandon(_writing(scope, entry), entry["change"])
    ledger.finish(scope, entry, status, error)
    return True
