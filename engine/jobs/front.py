"""Jobs and Job: submitting background work, and following it."""

import os
import time
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from keyrange.errors import InvalidInputError, UnavailableError
from keyrange.host.threads import rest
from keyrange.indexing.bulk import RecordPairs
from keyrange.jobs import ledger, steps
from keyrange.jobs.backend import JobBackend
from keyrange.jobs.ledger import JobState, RowError
from keyrange.jobs.submitting import JobTarget
from keyrange.records import wire
from keyrange.records.members import collection_start, name_in, no_such_collection
from keyrange.search.values.where import filter_for, require_where

# The bytes of one job's packed arguments.
MAX_ARGUMENTS = 1 << 20


def _new_id() -> str:
    return os.urandom(8).hex()


class Job:
    """A handle on a job. Each property reads what is stored now, and `state` reads all of them at one moment."""

    def __init__(self, backend: JobBackend, id: str) -> None:
        self._backend, self.id = backend, id

    def state(self) -> JobState:
        return self._backend.state(self.id)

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
        if self.status in ledger.UNFINISHED:
            self._backend.before_waiting(timeout)
        while (state := self.state()).status in ledger.UNFINISHED:
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise UnavailableError(f"job {self.id} is still {state.status}")
            rest(min(self._backend.longest_pause, 0.001 + waited / 10))
        return state

    def cancel(self) -> bool:
        """Stops the job, keeping what it has applied. Returns False if it had ended already."""
        return self._backend.cancel(self.id)

    def __repr__(self) -> str:
        return f"<Job {self.id}>"


class Jobs:
    """One tenant's background work. A job is stored before it is returned, and outlives the process."""

    # The only collections that it knows of, for an access key that names some.
    _collections: tuple[str, ...] | None = None

    def __init__(self, backend: JobBackend) -> None:
        self._backend = backend

    def upload(self, collection: str, pairs: RecordPairs) -> Job:
        """Takes any number of (id, record), in bounded memory. A record that does not fit is listed in `errors`."""
        self._backend.upload(id := _new_id(), self._target(collection), pairs)
        return Job(self._backend, id)

    def delete_where(self, collection: str, where: Mapping[str, Any]) -> Job:
        require_where(where)
        filter_for(self._target(collection).schema, where)
        return self._submit("delete_where", collection, [where, None])

    def update_where(self, collection: str, where: Mapping[str, Any], changes: Mapping[str, Any]) -> Job:
        schema = self._target(collection).schema
        schema.check_changes(changes)
        require_where(where)
        filter_for(schema, where)
        return self._submit("update_where", collection, [where, changes])

    def add_index(self, collection: str, column: str, kind: str = "index") -> Job:
        """`kind` is the column's option to switch on: "index", "unique" or "search"."""
        if kind not in steps.INDEX_KINDS:
            raise InvalidInputError(f"kind must be 'index', 'unique' or 'search', not {kind!r:.40}")
        return self._change_columns("add_index", collection, [column, {kind: True}])

    def drop_columns(self, collection: str, *names: str) -> Job:
        return self._change_columns("drop_columns", collection, list(names))

    def get(self, id: str) -> Job:
        state = self._backend.state(id)
        if not self._knows(state.collection):
            raise ledger.no_such_job(id)
        return Job(self._backend, state.id)

    def __iter__(self) -> Iterator[Job]:
        """The unfinished jobs and the last 50 others, oldest first."""
        return (Job(self._backend, id) for id, collection in self._backend.listing() if self._knows(collection))

    def _knows(self, collection: str) -> bool:
        return self._collections is None or collection in self._collections

    def _target(self, collection: str) -> JobTarget:
        self._backend.require_writable()
        if not self._knows(name_in(start := collection_start(self._backend.prefix, collection))):
            self._backend.check_access()
            raise no_such_collection(start)
        return self._backend.target(collection)

    def _change_columns(self, kind: str, collection: str, arguments: list[Any]) -> Job:
        steps.edit_of(kind, arguments)(self._target(collection).schema.by_name())
        return self._submit(kind, collection, arguments)

    def _submit(self, kind: str, collection: str, arguments: Any) -> Job:
        if len(packed := wire.pack(arguments)) > MAX_ARGUMENTS:
            raise InvalidInputError("a job's filter and changes are limited to 1 MiB")
        self._backend.submit(id := _new_id(), kind, collection, packed)
        return Job(self._backend, id)


def confined_to(jobs: Jobs, collections: tuple[str, ...]) -> Jobs:
    """The same jobs, as though the tenant had no other collections. It is not a method, so that users do not see it."""
    confined = copy(jobs)
    confined._collections = collections  # noqa: SLF001
    return confined
