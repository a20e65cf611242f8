"""One step of a job. Its writes and its progress are one transaction, so no row is ever applied twice."""

from collections.abc import Callable, Iterable
from typing import Any

from keyrange.errors import InvalidInputError, UniqueError
from keyrange.indexing import changes, purging
from keyrange.jobs import ending, ledger
from keyrange.jobs.ledger import JobRow
from keyrange.jobs.quoting import collection_of, mark_new_errors
from keyrange.layers.scan import scan_rows
from keyrange.records import wire
from keyrange.records.definition import RECORDS
from keyrange.search.values.where import filter_for, unknown_operators
from keyrange.tables.transaction import TransactionScope

STEP_BYTES = 1 << 20
# The key of an upload's row is its number, in this many bytes, and then its id.
NUMBER_SIZE = 8
# Looking at a record costs far less than changing one.
LOOKS_PER_CHANGE = 20
# The options of a column that `add_index` can switch on.
INDEX_KINDS = "index", "unique", "search"

# The number in the upload, the id, and the stored record or None to delete it.
RecordChange = tuple[int | None, bytes, bytes | None]


class NotYet(Exception):
    """Another change of the same collection's columns is under way."""


def _apply(scope: TransactionScope, entry: JobRow, rows: list[RecordChange]) -> None:
    """Applies the rows as one batch; or, if that is refused, one by one, noting in `entry` those that fail."""

    def apply(some: Iterable[RecordChange]) -> None:
        writing = collection_of(scope, entry)
        writing.apply({id: stored and writing.adopted(stored) for _, id, stored in some})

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
        mark_new_errors(scope, entry)


def _upload(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    upload = scope.table(ledger.upload_name(entry["id"]), None, None, False)
    rows: list[RecordChange] = []
    size = 0
    for key, stored in upload.scan(entry["reached"], limit=most):
        rows.append((int.from_bytes(key[:NUMBER_SIZE]), key[NUMBER_SIZE:], stored))
        if (size := size + len(stored)) > STEP_BYTES:
            break
    _apply(scope, entry, rows)
    entry["processed"] += len(rows)
    if rows:
        pass_uploaded(scope, entry, rows[-1][0] or 0)
    return not rows


def pass_uploaded(scope: TransactionScope, entry: JobRow, last: int) -> None:
    """Deletes an upload's rows up to the number `last`: the tenant may erase their records before the job ends."""
    entry["reached"] = (last + 1).to_bytes(NUMBER_SIZE)
    scope.table(ledger.upload_name(entry["id"]), None, None, False).delete_range(stop=entry["reached"])


def _change_matches(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    where, new_values = wire.unpack(entry["arguments"])
    writing = collection_of(scope, entry)
    accepts = filter_for(writing.schema, where).accepts
    rows: list[RecordChange] = []
    looked = size = 0
    # Not noted as a read: records that do not match may change freely meanwhile.
    for id, stored in scan_rows(writing.layer(RECORDS), entry["reached"]):
        looked, entry["reached"] = looked + 1, id + b"\0"
        if accepts(stored):
            writing.note_read(RECORDS, id, entry["reached"])
            changed = None if new_values is None else writing.schema.changed(stored, new_values)
            rows.append((None, id, changed))
            size += len(stored) + len(changed or b"")
        if len(rows) == most or looked == most * LOOKS_PER_CHANGE or size > STEP_BYTES:
            break
    _apply(scope, entry, rows)
    entry["processed"] += looked
    return not looked


def edit_of(kind: str, arguments: Any) -> changes.Edit:
    return changes.altering(*arguments) if kind == "add_index" else changes.dropping(arguments)


def _change_columns(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    writing = collection_of(scope, entry)
    if entry["change"] is None:
        if writing.schema.definition.pending is not None:
            raise NotYet
        edit = edit_of(entry["kind"], wire.unpack(entry["arguments"]))
        entry["change"] = changes.begin(writing, edit, by_job=True, name=entry["id"])
        return entry["change"] is None
    done = changes.advance(writing, entry["change"], most)
    entry["processed"] += done or 0
    return done is None


def _drop_columns(scope: TransactionScope, entry: JobRow, most: int) -> bool:
    if "dropped" not in entry:
        if _change_columns(scope, entry, most):
            entry["dropped"] = len(collection_of(scope, entry).schema.dropped)
        return False
    reached = purging.advance(collection_of(scope, entry), entry["dropped"], entry["reached"], most)
    entry["reached"] = reached or b""
    return reached is None


# Each returns whether the job is done.
STEPS: dict[str, Callable[[TransactionScope, JobRow, int], bool]] = {
    "upload": _upload,
    "delete_where": _change_matches,
    "update_where": _change_matches,
    "add_index": _change_columns,
    "drop_columns": _drop_columns,
}


def require_known_job(kind: str, arguments: bytes) -> None:
    """Raises UnknownTermError for a job that this release would misread. cluster/terms.py says why that matters."""
    if kind not in STEPS:
        raise wire.UnknownTermError(f"the kind of job {kind!r:.40}")
    unpacked = wire.unpack(arguments)
    if kind != "drop_columns" and len(unpacked) > 2:
        raise wire.UnknownTermError(f"the last argument of the job {kind!r}")
    for operator in unknown_operators(unpacked[0]) if STEPS[kind] is _change_matches else ():
        raise wire.UnknownTermError(f"the operator {operator!r:.40}")
    for option in sorted(unpacked[1].keys() - INDEX_KINDS) if kind == "add_index" else ():
        raise wire.UnknownTermError(f"the kind of index {option!r:.40}")


def advance(scope: TransactionScope, id: str, most: int) -> None:
    entry = ledger.entry_of(scope, id)
    if entry["status"] not in (ledger.QUEUED, ledger.RUNNING):
        return
    # Erasing is held to no quota, as deletes are not.
    quota = {} if entry["kind"] == "drop_columns" else scope.standing_rules().quota or {}
    # Half of the rate is left to the tenant's live writes.
    most = max(1, int(min(most, quota.get("max_batch_records", most), quota.get("writes_per_second", 2 * most) / 2)))
    if STEPS[entry["kind"]](scope, entry, most):
        ending.finish(scope, entry, ledger.DONE)
    else:
        ledger.ledger(scope).put(id, entry | {"status": ledger.RUNNING})
