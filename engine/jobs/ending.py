"""Ending a job, and forgetting one: with all that it has stored, and within what its tenant may keep of reports."""

from contextlib import AbstractContextManager, suppress

from keyrange.encoding.codec import pack_value
from keyrange.errors import NotFoundError
from keyrange.indexing import changes
from keyrange.jobs import ledger, quoting
from keyrange.jobs.ledger import JobRow
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.keyfile.locks import passing_lock
from keyrange.tables.accounts import allowance_of
from keyrange.tables.transaction import TransactionScope


def upload_lock(id: str) -> str:
    return f"upload-{id}{TEMPORARY}"


def receiving(folder: Folder, id: str, *, wait: bool) -> AbstractContextManager[bool]:
    """The lock that an upload holds while it is received. If it is free, the uploader has ended or died."""
    return passing_lock(folder, upload_lock(id), wait=wait)


def is_abandoned(folder: Folder, entry: JobRow) -> bool:
    if entry["status"] != ledger.RECEIVING:
        return False
    with receiving(folder, entry["id"], wait=False) as free:
        return free


def ended(entry: JobRow, status: str, error: str | None) -> JobRow:
    # The arguments and the last id that was reached are the tenant's data, which the job may just have erased.
    return entry | {"status": status, "error": error, "finished": ledger.now(), "arguments": None, "reached": b""}


def finish(scope: TransactionScope, entry: JobRow, status: str, error: str | None = None) -> None:
    entry.update(ended(entry, status, error))
    ledger.ledger(scope).put(entry["id"], entry)
    _drop_upload(scope, entry)
    if entry["errors"] and (allowance := allowance_of(scope.standing_rules().quota or {})) is not None:
        _limit_errors(scope, entry, allowance)


def stop(scope: TransactionScope, id: str, status: str, error: str | None = None) -> bool:
    """Ends a job with `status`. What it applied stays, but a half-built index goes. False if it had ended already."""
    entry = ledger.entry_of(scope, id)
    if entry["status"] not in ledger.UNFINISHED:
        return False
    if entry["change"] is not None:
        with suppress(NotFoundError):
            changes.abandon(quoting.collection_of(scope, entry), entry["change"])
    finish(scope, entry, status, error)
    return True


def forget(scope: TransactionScope, entry: JobRow) -> None:
    _drop_upload(scope, entry)
    ledger.ledger(scope).delete(entry["id"])
    quoting.remove_marks(scope, entry)


def _drop_upload(scope: TransactionScope, entry: JobRow) -> None:
    if scope.identity(upload := scope.prefix + ledger.upload_name(entry["id"])) is not None:
        scope.drop([upload])


def _limit_errors(scope: TransactionScope, newest: JobRow, allowance: int) -> None:
    """Empties the lists of errors of the oldest finished jobs, as far as they take the tenant past its allowance."""
    size = len(pack_value(newest["errors"]))
    for entry in reversed(ledger.entries(scope)):
        if entry["errors"] and entry["id"] != newest["id"] and entry["status"] not in ledger.UNFINISHED:
            size += len(pack_value(entry["errors"]))
            if size > allowance:
                ledger.ledger(scope).put(entry["id"], entry | {"errors": []})
                quoting.remove_marks(scope, entry)
