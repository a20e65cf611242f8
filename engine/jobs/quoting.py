"""What a job's row quotes of the tenant's data, and taking that out again once the data has been deleted.

A job lists the ids of the records that it refused, and most of those never were in the collection. So an absent id does
not show that it was erased. Instead each listed id has a mark in the collection's state, which deleting the id removes.
"""

import re
from contextlib import suppress
from typing import Any

from keyrange.errors import NotFoundError
from keyrange.indexing.writing import Writing, mark_of
from keyrange.jobs import ledger
from keyrange.jobs.ledger import JobRow
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE
from keyrange.records.members import collection_start
from keyrange.tables.transaction import TransactionScope

QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
ABOUT_A_RECORD = re.compile(rf"record {QUOTED}, ")
NOT_UNIQUE = re.compile(rf"(column {QUOTED} is unique), and records ")
NO_SUCH_COLUMN = re.compile(rf"column {QUOTED}: there is no such column")
# The column and the reason, up to where the reason goes on to show the value.
MISFIT = re.compile(rf"""(column {QUOTED}:)(.*?)(?:, not |;| where it has | b?['"\[{{])""", re.DOTALL)


def without_data(message: str) -> str:
    """The message of a refusal, less the ids, the value or the unknown name that it shows."""
    if found := ABOUT_A_RECORD.match(message):
        message = message[found.end() :]
    if found := NOT_UNIQUE.match(message):
        return f"{found[1]}, and two records would have the same value in it"
    if NO_SUCH_COLUMN.match(message):
        return "it names a column that the collection does not have"
    return found[1] + (found[2] or " the value does not fit") if (found := MISFIT.match(message)) else message


def collection_of(scope: TransactionScope, entry: JobRow) -> Writing:
    """Raises NotFoundError if the job's collection has been dropped."""
    return Writing(scope, collection_start(scope.prefix, entry["collection"]), Identity.decode(entry["identity"]))


def _marks_of(errors: list[Any]) -> set[bytes]:
    return {mark_of(id.encode()) for _, id, _ in errors if id}


def mark_new_errors(scope: TransactionScope, entry: JobRow) -> None:
    marks, entry["marked"] = _marks_of(entry["errors"][entry.get("marked", 0) :]), len(entry["errors"])
    _store(scope, entry, marks, b"")


def remove_marks(scope: TransactionScope, removed: JobRow) -> None:
    """For a job whose errors the ledger no longer has. Marks that other jobs need stay."""
    if marks := _marks_of(removed["errors"]):
        others = (each for each in ledger.entries(scope) if each["collection"] == removed["collection"])
        _store(scope, removed, marks.difference(*(_marks_of(each["errors"]) for each in others)), None)


def _store(scope: TransactionScope, entry: JobRow, marks: set[bytes], value: bytes | None) -> None:
    if marks:
        with suppress(NotFoundError):
            scope.write([(*collection_of(scope, entry).address(STATE), [(mark, value) for mark in sorted(marks)])])


def unquote(writing: Writing | None, entry: JobRow) -> None:
    """Takes refused values and deleted ids out of a job's errors. `writing` is None if its collection has gone."""

    def stays(place: int, id: bytes) -> bool:
        if writing is None:
            return False
        if place < entry.get("marked", 0):
            return writing.get(STATE, mark_of(id)) is not None
        # Version 0.1.0 made no marks, so any id without a record may have been deleted.
        return writing.get(RECORDS, id) is not None

    entry["error"] = entry["error"] and without_data(entry["error"])
    entry["errors"] = [
        [row, id if stays(place, id.encode()) else "", without_data(message)]
        for place, (row, id, message) in enumerate(entry["errors"])
    ]
    if writing is not None and entry["errors"]:
        mark_new_errors(writing.scope, entry)
