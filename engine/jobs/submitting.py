"""Taking a new job into a tenant's ledger, within the limits on what may wait there."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from keyrange.checks import encode_id
from keyrange.encoding.codec import pack_value
from keyrange.errors import InvalidInputError
from keyrange.indexing.bulk import RecordPairs, as_pairs
from keyrange.jobs import ending, ledger, quoting, steps
from keyrange.jobs.ledger import JobRow, JobState
from keyrange.meta.rows import Identity
from keyrange.records.members import name_in
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.tables.accounts import allowance_of
from keyrange.tables.rules import over_quota, quota_error
from keyrange.tables.transaction import TransactionScope

# Unfinished jobs of one tenant; and bytes of one upload.
MAX_QUEUED, MAX_UPLOAD = 16, 4 << 30
# Beside its allowance, a tenant's unfinished jobs may hold this many times its max_bytes.
WAITING_QUOTAS = 2


class JobTarget(NamedTuple):
    """The collection that a job is submitted for, with about how many records it has, and its tenant's quota."""

    collection: str
    identity: Identity
    schema: Schema
    records: int
    quota: Mapping[str, Any]


def target_of(reading: Reading) -> JobTarget:
    quota = reading.rules.quota or {}
    return JobTarget(name_in(reading.start), reading.identity, reading.schema, reading.count(), quota)


def new_entry(id: str, kind: str, target: JobTarget, arguments: bytes | None) -> JobRow:
    state = JobState(id, kind, target.collection, ledger.QUEUED, 0, target.records, 0, 0, [], None, ledger.now(), None)
    # What only the steps need: the collection's identity, the packed arguments, the key at which the next step
    # starts, and the name of the change of columns once that has begun.
    steering = {"identity": target.identity.encode(), "arguments": arguments, "reached": b"", "change": None}
    return state._asdict() | steering


def new_upload(id: str, target: JobTarget) -> JobRow:
    return new_entry(id, "upload", target, None) | {"status": ledger.RECEIVING, "total": 0}


def _waiting_size(entry: JobRow) -> int:
    """What an unfinished job keeps until it has run."""
    return int(entry.get("size", 0)) + len(entry["arguments"] or b"") + len(pack_value(entry["errors"]))


def waiting_limit(quota: Mapping[str, Any]) -> int | None:
    return WAITING_QUOTAS * int(quota["max_bytes"]) + (allowance_of(quota) or 0) if "max_bytes" in quota else None


def _require_room_to_wait(scope: TransactionScope, entry: JobRow) -> None:
    """Raises unless the job fits beside the tenant's other unfinished ones."""
    if (limit := waiting_limit(scope.standing_rules().quota or {})) is None:
        return
    others = (each for each in ledger.entries(scope) if each["id"] != entry["id"])
    used = sum(_waiting_size(each) for each in others if each["status"] in ledger.UNFINISHED)
    # A job that is alone always fits, so that a delete can pass however long its filter is.
    if used and used + _waiting_size(entry) > limit:
        message = f"this tenant's unfinished jobs are limited to {limit:,} bytes, and have {used:,}; wait for one"
        raise quota_error(message, "unfinished_job_bytes", limit, used)


def enter(scope: TransactionScope, entry: JobRow, is_abandoned: Callable[[JobRow], bool]) -> None:
    """Stores a new job, and clears away abandoned uploads and the oldest finished jobs."""
    others = ledger.entries(scope)
    finished = [each for each in others if each["status"] not in ledger.UNFINISHED]
    abandoned = list(filter(is_abandoned, others))
    if (queued := len(others) - len(finished) - len(abandoned)) >= MAX_QUEUED:
        message = f"a tenant is limited to {MAX_QUEUED} unfinished jobs; wait for one"
        raise quota_error(message, "unfinished_jobs", MAX_QUEUED, queued)
    for each in finished[: -ledger.FINISHED_KEPT] + abandoned:
        ending.forget(scope, each)
    _require_room_to_wait(scope, entry)
    ledger.ledger(scope).put(entry["id"], entry | {"number": others[-1]["number"] + 1 if others else 0})
    if entry["status"] == ledger.RECEIVING:
        scope.table(ledger.upload_name(entry["id"]), None, None, True)


def reserve(scope: TransactionScope, id: str, **fields: int) -> None:
    """Lets other jobs know of an upload that is being received: above all the `size` that it may have reached."""
    entry = ledger.entry_of(scope, id) | fields
    _require_room_to_wait(scope, entry)
    ledger.ledger(scope).put(id, entry)


def queue_received(scope: TransactionScope, id: str, tally: JobRow) -> None:
    """`tally` is that of the upload's UploadIntake."""
    entry = ledger.entry_of(scope, id)
    if entry["status"] == ledger.RECEIVING:
        _require_room_to_wait(scope, queued := entry | tally | {"status": ledger.QUEUED})
        quoting.mark_new_errors(scope, queued)
        ledger.ledger(scope).put(id, queued)


def forget_unless_queued(scope: TransactionScope, id: str) -> None:
    """Removes a failed upload, unless it was queued: a runner may then have applied some of it."""
    if (entry := ledger.entry_of(scope, id))["status"] == ledger.RECEIVING:
        ending.forget(scope, entry)


class UploadIntake:
    """Encodes an upload's records. `tally` has the fields of the job's entry that this decides."""

    def __init__(self, prefix: bytes, target: JobTarget, usage: Callable[[], tuple[int, int]]) -> None:
        """`usage` gives the tenant's records and bytes."""
        self._prefix, self._target, self._usage = prefix, target, usage
        self.tally: JobRow = {"total": 0, "processed": 0, "rejected": 0, "errors": [], "size": 0}

    def rows(self, pairs: RecordPairs) -> Iterator[tuple[bytes, bytes]]:
        """The upload's rows, keyed by their number and id.

        Records that do not fit the columns are noted in `tally`. An upload that could not fit even into an empty tenant
        is refused before it is stored.
        """
        schema, quota, tally, records, size = self._target.schema, self._target.quota, self.tally, 0, 0
        for number, (id, record) in enumerate(as_pairs(pairs)):
            tally["total"] += 1
            try:
                key, stored = encode_id(id), schema.encode(record)
            except (InvalidInputError, TypeError) as error:
                ledger.reject(tally, number, id, error)
                tally["processed"] += 1
                continue
            records, size = records + 1, size + len(key) + len(stored)
            if records > quota.get("max_records", records):
                raise over_quota(self._prefix, "max_records", quota["max_records"], self._usage()[0], records)
            if size > quota.get("max_bytes", size):
                raise over_quota(self._prefix, "max_bytes", quota["max_bytes"], self._usage()[1], size)
            if size > MAX_UPLOAD:
                raise InvalidInputError("one upload is limited to 4 GiB; split it")
            tally["size"] = size
            yield number.to_bytes(steps.NUMBER_SIZE) + key, stored
