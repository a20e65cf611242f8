"""A collection whose records are all in one store."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from keyrange.checks import encode_id
from keyrange.collections.front import Collection, Found, Where
from keyrange.errors import InvalidInputError, NotFoundError, UniqueError
from keyrange.indexing import changes
from keyrange.indexing.building import Builder
from keyrange.indexing.bulk import CollectionLoad, RecordPairs, encode_batch
from keyrange.indexing.writing import Writing, require_version, version_of
from keyrange.meta.names import tenant_name
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading, name_in
from keyrange.records.schema import Record, Schema
from keyrange.records.values import encode_ids
from keyrange.search.execution import Execution, Statistics, Weights
from keyrange.search.query import Conditions
from keyrange.search.selection import matching_ids, matching_rows, still_matching
from keyrange.tables.live import LiveScope
from keyrange.tables.loading import Load
from keyrange.tables.scope import Scope
from keyrange.tables.table import Result
from keyrange.tables.transaction import TransactionScope


class LocalCollection(Collection):
    def __init__(self, scope: Scope, start: bytes, known: Identity | None = None) -> None:
        reading = Reading(scope.snapshot(), start, known)
        self._scope, self._start, self._identity = scope, start, reading.identity
        self._subject = tenant_name(scope.prefix), name_in(start)
        self._kept: Reading | None = None
        self._builder = Builder(scope, start, self._identity)
        if isinstance(scope, LiveScope) and reading.schema.definition.pending is not None and scope.can_create:
            reading.scope.engine.upkeep.in_background("index build", start, self._builder.resume)

    def _read(self) -> Reading:
        reading = self._kept
        if reading is not None and reading.scope.is_current():
            return reading
        reading = Reading(self._scope.snapshot(), self._start, self._identity)
        if reading.scope is not self._scope:
            self._kept = reading
            reading.scope.engine.follower.note_bound(self, reading.scope.fileset)
        return reading

    def _is_unchanged(self) -> bool:
        """Whether nothing of the tenant has been written since the last read."""
        reading = self._kept
        return reading is not None and reading.scope.is_current()

    def _unbind(self) -> None:
        self._kept = None

    def _write(self, step: Callable[[Writing], Result]) -> Result:
        was_changing = False

        def attempt(scope: TransactionScope) -> Result:
            nonlocal was_changing
            writing = Writing(scope, self._start, self._identity)
            was_changing = writing.schema.definition.pending is not None
            return step(writing)

        try:
            return self._scope.atomic(attempt)
        except (InvalidInputError, UniqueError):
            # The refusal may have come from a change of columns that was given up.
            if not was_changing or self._read_to_write().schema.definition.pending is not None:
                raise
        return self._write(step)

    def _read_to_write(self) -> Reading:
        reading = self._read()
        definition = reading.schema.definition
        if definition.pending is None or definition.change is None:
            return reading
        self._builder.undo_if_given_up(definition.change)
        return self._read()

    def _schema(self) -> Schema:
        return self._read().schema

    def get(self, id: str) -> Record | None:
        reading, key = self._read(), encode_id(id)
        if reading.scope is self._scope:
            reading.note_read(RECORDS, key, key + b"\0")
        return reading.schema.whole.fetch(reading.records, key)

    def get_many(self, ids: Iterable[str]) -> list[Record | None]:
        keys, reading = encode_ids(ids), self._read()
        return [None if (stored := reading.get(RECORDS, key)) is None else reading.schema.whole(stored) for key in keys]

    def source_version(self, id: str) -> int | None:
        return version_of(self._read(), encode_id(id))

    def scan(self, where: Where | None = None) -> Iterator[tuple[str, Record]]:
        reading = self._read()
        decode = reading.schema.whole
        return ((id.decode(), decode(stored)) for id, stored in matching_rows(reading, where))

    def __len__(self) -> int:
        return self._read().count()

    def put(self, id: str, record: Mapping[str, Any], source_version: int | None = None) -> bool:
        key = encode_id(id)
        require_version(source_version)

        def store(writing: Writing) -> bool:
            stored = writing.schema.encode(record)
            if source_version is not None:
                return writing.apply_if_newer(key, stored, source_version)
            writing.apply({key: stored})
            return True

        return self._write(store)

    def put_many(self, pairs: RecordPairs) -> None:
        encoder = self._read_to_write().schema
        batch = encode_batch(encoder, pairs)

        def store(writing: Writing) -> None:
            writing.adopt(encoder, batch)
            writing.apply(batch)

        self._write(store)

    def load(self, pairs: RecordPairs) -> None:
        with self._scope.for_loading().loading() as load:
            self._add_to(load, pairs)

    def _add_to(self, load: Load, pairs: RecordPairs) -> None:
        CollectionLoad(load, self._read_to_write()).add(pairs)

    def update(self, id: str, changes: Mapping[str, Any]) -> None:
        key = encode_id(id)

        def change(writing: Writing) -> None:
            writing.schema.check_changes(changes)
            if (stored := writing.get(RECORDS, key)) is None:
                raise NotFoundError(f"collection {self.name!r} has no record {id!r}")
            writing.apply({key: writing.schema.changed(stored, changes)})

        self._write(change)

    def delete(self, id: str, source_version: int | None = None) -> bool:
        key = encode_id(id)
        require_version(source_version)
        if source_version is None:
            return bool(self._write(lambda writing: writing.apply({key: None})))
        return self._write(lambda writing: writing.apply_if_newer(key, None, source_version))

    def delete_many(self, ids: Iterable[str]) -> int:
        batch = dict.fromkeys(encode_ids(ids))
        return self._write(lambda writing: writing.apply(batch))

    def update_where(self, where: Where, changes: Mapping[str, Any]) -> int:
        self._read_to_write().schema.check_changes(changes)
        return self._rewrite(where, changes)

    def delete_where(self, where: Where) -> int:
        return self._rewrite(where, None)

    def _rewrite(self, where: Where, changes: Mapping[str, Any] | None) -> int:
        """The search is outside the transaction, or any write to the collection would make it start over."""
        if where is None:
            raise InvalidInputError("where is needed; {} matches every record")
        ids = matching_ids(self._read(), where)

        def rewrite(writing: Writing) -> int:
            rows, changed = still_matching(writing, where, ids), writing.schema.changed
            return writing.apply({id: None if changes is None else changed(stored, changes) for id, stored in rows})

        return self._write(rewrite)

    def _change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        self._builder.change(edit, rebuild=rebuild)

    def _searching(self, conditions: Conditions) -> tuple[Reading, Execution]:
        reading = self._read()
        execution = Execution(reading, conditions)
        if reading.rules.quota is not None and (enforcer := reading.scope.engine.enforcer) is not None:
            enforcer.admit_search(reading.scope.prefix, reading.rules.quota)
        return reading, execution

    def _statistics(self, conditions: Conditions, timeout: float | None) -> Statistics | None:
        return Execution(self._read(), conditions).statistics()

    def _find(
        self,
        conditions: Conditions,
        columns: Iterable[str] | None,
        limit: int | None,
        after: bytes | None,
        weights: Weights | None,
        timeout: float | None,
    ) -> Found:
        started = time.perf_counter()
        reading, execution = self._searching(conditions)
        decoder = reading.schema.without_vectors if columns is None else reading.schema.decoder(columns)
        weights = execution.weights(weights)
        # One more than was asked for tells whether there is another page.
        sieve = execution.rank(weights, None if limit is None else limit + 1, after, timeout)
        hits = sieve.hits(decoder, limit)
        if reading.rules.analytics and after is None and (enforcer := reading.scope.engine.enforcer) is not None:
            seconds = time.perf_counter() - started
            enforcer.note_search(reading.scope.prefix, conditions.text, execution.query.origin, len(hits), seconds)
        return hits, weights, sieve.full

    def _count(self, conditions: Conditions, timeout: float | None) -> int:
        return self._searching(conditions)[1].count(timeout)

    def _count_cells(self, conditions: Conditions, precision: int, timeout: float | None) -> dict[str, int]:
        return self._searching(conditions)[1].count_cells(precision, conditions.geo_column, timeout)

    def _explain(self, conditions: Conditions, limit: int | None) -> dict[str, Any]:
        return Execution(self._read(), conditions).explain(None if limit is None else limit + 1)
