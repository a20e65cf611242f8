"""Deleting from a tenant's jobs what they still have of deleted records, dropped columns and dropped collections."""

from functools import partial

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.indexing.purging import discreet_bookmark
from keyrange.indexing.writing import Writing
from keyrange.jobs import ending, ledger, quoting, steps
from keyrange.jobs.ledger import JobRow
from keyrange.keyfile.fs import Folder
from keyrange.records import wire
from keyrange.search.values.where import filter_for
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope


def erase_leftovers(scope: LiveScope, folder: Folder) -> None:
    """`folder` has the locks of uploads."""
    for entry in ledger.entries(scope):
        if entry["status"] in ledger.UNFINISHED or entry["reached"] or entry["error"] or entry["errors"]:
            reached = b"" if scope.atomic(partial(_tidy, folder, entry["id"])) else None
            while reached is not None:
                reached = scope.atomic(partial(_purge_upload, entry["id"], reached))


def _find(scope: TransactionScope, id: str) -> tuple[JobRow | None, Writing | None]:
    """The job's row and its collection, as far as those are still there."""
    entry = None
    try:
        entry = ledger.entry_of(scope, id)
        return entry, quoting.collection_of(scope, entry)
    except NotFoundError:
        return entry, None


def _tidy(folder: Folder, id: str, scope: TransactionScope) -> bool:
    """Returns whether the job has an upload that may hold values of dropped columns."""
    scope.waive_quota()
    entry, writing = _find(scope, id)
    if entry is None:
        return False
    if ending.is_abandoned(folder, entry):
        ending.forget(scope, entry)
        return False
    if entry["status"] in ledger.UNFINISHED and (cause := _bound_to_fail(writing, entry)) is not None:
        ending.stop(scope, id, ledger.FAILED, cause)
        entry = ledger.entry_of(scope, id)
    before, is_uploading = dict(entry), entry["kind"] == "upload" and entry["status"] in ledger.UNFINISHED
    quoting.unquote(writing, entry)
    if writing is None or entry["status"] not in ledger.UNFINISHED:
        entry["reached"] = b""
    elif not is_uploading:
        entry["reached"] = discreet_bookmark(writing, entry["reached"])
    elif len(entry["reached"]) > steps.NUMBER_SIZE:
        # Version 0.1.0 kept the rows that it had applied, and the last of their ids.
        steps.pass_uploaded(scope, entry, int.from_bytes(entry["reached"][: steps.NUMBER_SIZE]))
    if entry != before:
        ledger.ledger(scope).put(id, entry)
    return is_uploading and writing is not None and bool(writing.schema.dropped)


def _bound_to_fail(writing: Writing | None, entry: JobRow) -> str | None:
    """Why a job could only fail once it runs, if so. Until it does, it would keep its arguments or its upload."""
    if writing is None:
        return f"collection {entry['collection']!r} has been dropped"
    if entry["kind"] in ("delete_where", "update_where"):
        where, new_values = wire.unpack(entry["arguments"])
        try:
            filter_for(writing.schema, where)
            writing.schema.check_changes(new_values or {})
        except InvalidInputError as error:
            return str(error)
    return None


def _purge_upload(id: str, start: bytes, scope: TransactionScope) -> bytes | None:
    """One step through an upload's waiting records. Returns where to go on, or None at the end."""
    upload, writing = scope.find(scope.prefix + ledger.upload_name(id)), _find(scope, id)[1]
    if upload is None or writing is None:
        return None
    size = 0
    for key, stored in upload.scan(start):
        if size > steps.STEP_BYTES:
            return bytes(key)
        size += len(key) + len(stored)
        if (purged := writing.schema.without_dropped(stored)) is not stored:
            upload.put(key, purged)
    return None
