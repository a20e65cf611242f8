"""Jobs and Job: submitting background work, and following it."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from math import inf
from typing import Any

from keyrange.checks import encode_id
from keyrange.collections.directory import open_collection
from keyrange.encoding.codec import pack_value
from keyrange.errors import InvalidInputError, UnavailableError
from keyrange.host.patience import tidy_up, with_short_waits
from keyrange.host.threads import rest
from keyrange.indexing.bulk import RecordPairs, as_pairs
from keyrange.jobs import ending, ledger, quoting, steps
from keyrange.jobs.ledger import JobRow, JobState, RowError
from keyrange.jobs.queue import JobQueue
from keyrange.records import wire
from keyrange.records.members import collection_start, name_in, no_such_collection
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.values.where import filter_for, require_where
from keyrange.tables.accounts import allowance_of
from keyrange.tables.live import LiveScope
from keyrange.tables.rules import over_quota, quota_error
from keyrange.tables.transaction import TransactionScope

# Unfinished jobs of one tenant; bytes of one upload; and bytes of one job's packed arguments.
MAX_QUEUED, MAX_UPLOAD, MAX_ARGUMENTS = 16, 4 << 30, 1 << 20
# A smaller upload goes through the log, so that many of them do not make as many segments.
SMALL_UPLOAD = 1 << 20
# Beside its allowance, a tenant's unfinished jobs may hold this many times its max_bytes.
WAITING_QUOTAS = 2
# An upload takes its part of that in steps, of which this many make the whole.
RESERVATIONS = 64


def _waiting_size(entry: JobRow) -> int:
    """What an unfinished job keeps until it has run."""
    return int(entry.get("size", 0)) + len(entry["arguments"] or b"") + len(pack_value(entry["errors"]))


def _waiting_limit(quota: Mapping[str, Any]) -> int | None:
    return WAITING_QUOTAS * int(quota["max_bytes"]) + (allowance_of(quota) or 0) if "max_bytes" in quota else None


def _require_room_to_wait(scope: TransactionScope, entry: JobRow) -> None:
    """Raises unless the job fits beside the tenant's other unfinished ones."""
    if (limit := _waiting_limit(scope.standing_rules().quota or {})) is None:
        return
    others = (each for each in ledger.entries(scope) if each["id"] != entry["id"])
    used = sum(_waiting_size(each) for each in others if each["status"] in ledger.UNFINISHED)
    # A job that is alone always fits, so that a delete can pass however long its filter is.
    if used and used + _waiting_size(entry) > limit:
        message = f"this tenant's unfinished jobs are limited to {limit:,} bytes, and have {used:,}; wait for one"
        raise quota_error(message, "unfinished_job_bytes", limit, used)


def _reserve(id: str, size: int, scope: TransactionScope) -> None:
    """Lets other jobs know how large an upload that is being received may have become."""
    entry = ledger.entry_of(scope, id) | {"size": size}
    _require_room_to_wait(scope, entry)
    ledger.ledger(scope).put(id, entry)


class Job:
    """A handle on a job. Each property reads what is stored now, and `state` reads all of them at one moment."""

    def __init__(self, scope: LiveScope, job_queue: JobQueue, id: str) -> None:
        self._scope, self._job_queue, self.id = scope, job_queue, id

    def state(self) -> JobState:
        return ledger.state_of(ledger.entry_of(self._scope, self.id))

    @property
    def status(self) -> str:
        """At first "receiving", "queued" or "running"; in the end "done", "failed" or "cancelled"."""
        return self.state().status

    @property
    def progress(self) -> float:
        return self.state().progress

    @property
    def errors(self) -> list[RowError]:
        """The first 100 records that were refused."""
        return self.state().errors

    def wait(self, timeout: float | None = None) -> JobState:
        """Returns once the job has ended, however it did. Raises UnavailableError after `timeout` seconds."""
        started = time.monotonic()
        if self.status in ledger.UNFINISHED and self._scope.can_create:
            with suppress(UnavailableError):
                with_short_waits(inf if timeout is None else timeout, self._enqueue_again)
        while (state := self.state()).status in ledger.UNFINISHED:
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise UnavailableError(f"job {self.id} is still {state.status}")
            rest(min(0.05, 0.001 + waited / 10))
        return state

    def _enqueue_again(self) -> None:
        """Puts the tenant in the job queue again, which wakes the runners.

        Version 0.1.0 may have stored a job without enqueuing its tenant, and a runner that has failed waits for the
        queue to change.
        """
        with self._job_queue.enqueuing(self._scope.prefix):
            pass

    def cancel(self) -> bool:
        """Stops the job, keeping what it has applied. Returns False if it had ended already."""
        return self._scope.atomic(lambda scope: ending.stop(scope, self.id, ledger.CANCELLED))

    def __repr__(self) -> str:
        return f"<Job {self.id}>"


class Jobs:
    """One tenant's background work. A job is stored before it is returned, and outlives the process."""

    # The only collections that it knows of, for an access key that names some.
    _collections: tuple[str, ...] | None = None

    def __init__(self, scope: LiveScope, job_queue: JobQueue) -> None:
        self._scope, self._job_queue = scope, job_queue

    def upload(self, collection: str, pairs: RecordPairs) -> Job:
        """Takes any number of (id, record), in bounded memory. A record that does not fit is listed in `errors`."""
        reading, id = self._read(collection), os.urandom(8).hex()
        entry = self._entry(id, "upload", collection, reading, None) | {"total": 0}
        with ending.receiving(self._job_queue.engine.folder, id, wait=True):
            try:
                self._enter(entry | {"status": ledger.RECEIVING})
                self._receive(id, self._encoded(reading.schema, reading.rules.quota or {}, entry, pairs))
                with self._job_queue.enqueuing(self._scope.prefix):
                    self._scope.atomic(lambda scope: self._queue_received(scope, entry))
            except BaseException:
                tidy_up(lambda: self._scope.atomic(lambda scope: self._forget_unless_queued(scope, id)))
                raise
        return Job(self._scope, self._job_queue, id)

    def delete_where(self, collection: str, where: Mapping[str, Any]) -> Job:
        return self._change_matches("delete_where", collection, where, None)

    def update_where(self, collection: str, where: Mapping[str, Any], changes: Mapping[str, Any]) -> Job:
        self._read(collection).schema.check_changes(changes)
        return self._change_matches("update_where", collection, where, changes)

    def add_index(self, collection: str, column: str, kind: str = "index") -> Job:
        """`kind` is the column's option to switch on: "index", "unique" or "search"."""
        if kind not in ("index", "unique", "search"):
            raise InvalidInputError(f"kind must be 'index', 'unique' or 'search', not {kind!r:.40}")
        return self._change_columns("add_index", collection, [column, {kind: True}])

    def drop_columns(self, collection: str, *names: str) -> Job:
        return self._change_columns("drop_columns", collection, list(names))

    def get(self, id: str) -> Job:
        entry = ledger.entry_of(self._scope, id)
        if not self._knows(entry["collection"]):
            raise ledger.no_such_job(id)
        return Job(self._scope, self._job_queue, entry["id"])

    def __iter__(self) -> Iterator[Job]:
        """The unfinished jobs and the last 50 others, oldest first."""
        entries = [entry for entry in ledger.entries(self._scope) if self._knows(entry["collection"])]
        return (Job(self._scope, self._job_queue, entry["id"]) for entry in entries if not self._was_given_up(entry))

    def _was_given_up(self, entry: JobRow) -> bool:
        """Whether this is an upload that failed without removing its entry. The tenant's next job removes that."""
        if entry["status"] != ledger.RECEIVING or self._job_queue.engine.folder.has(ending.upload_lock(entry["id"])):
            return False
        # The lock's file also goes when the upload is queued, which it may have been since its entry was read.
        now = (each for each in ledger.entries(self._scope) if each["id"] == entry["id"])
        return all(each["status"] == ledger.RECEIVING for each in now)

    def _knows(self, collection: str) -> bool:
        return self._collections is None or collection in self._collections

    def _read(self, collection: str) -> Reading:
        self._scope.require_writable()
        if not self._knows(name_in(start := collection_start(self._scope.prefix, collection))):
            self._scope.check_access()
            raise no_such_collection(start)
        return open_collection(self._scope, collection).read()

    def _change_matches(
        self, kind: str, collection: str, where: Mapping[str, Any], changes: Mapping[str, Any] | None
    ) -> Job:
        require_where(where)
        filter_for(self._read(collection).schema, where)
        return self._submit(kind, collection, [where, changes])

    def _change_columns(self, kind: str, collection: str, arguments: list[Any]) -> Job:
        steps.edit_of(kind, arguments)(self._read(collection).schema.by_name())
        return self._submit(kind, collection, arguments)

    def _submit(self, kind: str, collection: str, arguments: Any) -> Job:
        id, packed = os.urandom(8).hex(), wire.pack(arguments)
        if len(packed) > MAX_ARGUMENTS:
            raise InvalidInputError("a job's filter and changes are limited to 1 MiB")
        entry = self._entry(id, kind, collection, self._read(collection), packed)
        with self._job_queue.enqueuing(self._scope.prefix):
            self._enter(entry)
        return Job(self._scope, self._job_queue, id)

    def _entry(self, id: str, kind: str, collection: str, reading: Reading, arguments: bytes | None) -> JobRow:
        state = JobState(
            id, kind, collection, ledger.QUEUED, 0, reading.count(), 0, 0, [], None, datetime.now(UTC), None
        )
        # What only the steps need: the collection's identity, the packed arguments, the key at which the next step
        # starts, and the name of the change of columns once that has begun.
        steering = {"identity": reading.identity.encode(), "arguments": arguments, "reached": b"", "change": None}
        return state._asdict() | steering

    def _enter(self, entry: JobRow) -> None:
        """Stores a new job, and clears away abandoned uploads and the oldest finished jobs."""

        def enter(scope: TransactionScope) -> None:
            others = ledger.entries(scope)
            finished = [each for each in others if each["status"] not in ledger.UNFINISHED]
            abandoned = [each for each in others if ending.is_abandoned(self._job_queue.engine.folder, each)]
            if (queued := len(others) - len(finished) - len(abandoned)) >= MAX_QUEUED:
                message = f"a tenant is limited to {MAX_QUEUED} unfinished jobs; wait for one"
                raise quota_error(message, "unfinished_jobs", MAX_QUEUED, queued)
            for each in finished[: -ledger.FINISHED_KEPT] + abandoned:
                ending.forget(scope, each)
            _require_room_to_wait(scope, entry)
            ledger.ledger(scope).put(entry["id"], entry | {"number": others[-1]["number"] + 1 if others else 0})
            if entry["status"] == ledger.RECEIVING:
                scope.table(ledger.upload_name(entry["id"]), None, None, True)

        self._scope.atomic(enter)

    def _receive(self, id: str, rows: Iterator[tuple[bytes, bytes]]) -> None:
        upload = self._scope.table(ledger.upload_name(id), None, None, False)
        first, size = [], 0
        for row in rows:
            first.append(row)
            if (size := size + len(row[0]) + len(row[1])) > SMALL_UPLOAD:
                upload.load(chain(first, rows))
                return
        upload.put_many(first)

    def _encoded(
        self, schema: Schema, quota: Mapping[str, Any], entry: JobRow, pairs: RecordPairs
    ) -> Iterator[tuple[bytes, bytes]]:
        """The upload's rows, keyed by their number and id.

        Records that do not fit the columns are noted in `entry`. An upload that could not fit even into an empty tenant
        is refused before it is stored.
        """
        records = size = reserved = 0
        limit, entry["size"] = _waiting_limit(quota), 0
        for number, (id, record) in enumerate(as_pairs(pairs)):
            entry["total"] += 1
            try:
                key, stored = encode_id(id), schema.encode(record)
            except (InvalidInputError, TypeError) as error:
                ledger.reject(entry, number, id, error)
                entry["processed"] += 1
                continue
            records, size = records + 1, size + len(key) + len(stored)
            if records > quota.get("max_records", records):
                raise over_quota(self._scope.prefix, "max_records", quota["max_records"], self._used(0), records)
            if size > quota.get("max_bytes", size):
                raise over_quota(self._scope.prefix, "max_bytes", quota["max_bytes"], self._used(1), size)
            if size > MAX_UPLOAD:
                raise InvalidInputError("one upload is limited to 4 GiB; split it")
            if limit is not None and size > reserved:
                reserved = size + limit // RESERVATIONS
                self._scope.atomic(partial(_reserve, entry["id"], reserved))
            entry["size"] = size
            yield number.to_bytes(steps.NUMBER_SIZE) + key, stored

    def _used(self, which: int) -> int:
        return self._scope.snapshot().usage()[which]

    def _queue_received(self, scope: TransactionScope, entry: JobRow) -> None:
        stored = ledger.entry_of(scope, entry["id"])
        if stored["status"] == ledger.RECEIVING:
            _require_room_to_wait(scope, entry)
            quoting.mark_new_errors(scope, queued := stored | entry)
            ledger.ledger(scope).put(entry["id"], queued)

    def _forget_unless_queued(self, scope: TransactionScope, id: str) -> None:
        """Removes a failed upload, unless it was queued: a runner may then have applied some of it."""
        if (entry := ledger.entry_of(scope, id))["status"] == ledger.RECEIVING:
            ending.forget(scope, entry)


def confined_to(jobs: Jobs, collections: tuple[str, ...]) -> Jobs:
    """The same jobs, as though the tenant had no other collections. It is not a method, so that users do not see it."""
    confined = copy(jobs)
    confined._collections = collections  # noqa: SLF001
    return confined
