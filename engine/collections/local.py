"""A collection whose records are all in one store."""

import time
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

from keyrange.checks import encode_id
from keyrange.collections.backend import Answer, Backend, Parameters, RecordCall, SearchCall, Where
from keyrange.errors import InvalidInputError, NotFoundError, UniqueError
from keyrange.geo.geojson import as_point
from keyrange.indexing.building import Builder
from keyrange.indexing.bulk import CollectionLoad, RecordPairs, encode_batch
from keyrange.indexing.changes import Edit, set_synonyms
from keyrange.indexing.chunkqueue import ask_for_chunks
from keyrange.indexing.compounds import Compound, switching
from keyrange.indexing.writing import Writing
from keyrange.instance.enforcement import RuleEnforcer
from keyrange.layers.dependents import Kept
from keyrange.meta.names import tenant_name
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, SynonymGroups
from keyrange.records.members import name_in
from keyrange.records.reading import Reading
from keyrange.records.schema import Record, Schema
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.execution import find
from keyrange.search.fusion import find_fused
from keyrange.search.kinds import indexes_of
from keyrange.search.pagesize import find_within_size, records_in, weights_in
from keyrange.search.query import Query
from keyrange.search.selection import matching_rows
from keyrange.search.summary import Found
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import Load
from keyrange.tables.scope import Scope
from keyrange.tables.table import Result
from keyrange.tables.transaction import TransactionScope

# What a LocalBackend is pickled as: its scope, its start, its identity, and the only columns that it shows.
State = tuple[Scope, bytes, Identity, frozenset[str] | None]


def note_search(enforcer: RuleEnforcer, prefix: bytes, conditions: Conditions, hits: int, started: float) -> None:
    """For the tenant's analytics. `started` is a time.perf_counter()."""
    near = None if conditions.near is None else as_point(conditions.near)
    enforcer.note_search(prefix, conditions.text, near, hits, time.perf_counter() - started)


def _find(query: Query, conditions: Conditions, request: PageRequest) -> Found:
    if conditions.rank is None:
        return find(query, request)
    reading = query.reading
    return find_fused(lambda side, asked: find(Query(reading, side), asked), reading.schema, conditions, request)


def _find_within_size(query: Query, conditions: Conditions, request: PageRequest) -> Found:
    reading = query.reading
    return find_within_size(
        partial(_find, query, conditions),
        lambda ids, names: weights_in(reading, map(str.encode, ids), names, request.highlight),
        lambda ids, names: records_in(reading, map(str.encode, ids), names),
        reading.schema,
        request,
    )


class LocalBackend(Backend):
    """`start` is what the keys of the collection's tables start with."""

    def __init__(self, scope: Scope, start: bytes, known: Identity | None = None) -> None:
        reading = Reading(scope.snapshot(), start, known)
        self._attach(scope, start, reading.identity)
        if isinstance(scope, LiveScope) and reading.schema.definition.pending is not None and scope.can_create:
            reading.scope.engine.upkeep.in_background("index build", start, self._builder.resume)

    def _attach(self, scope: Scope, start: bytes, identity: Identity, shown: frozenset[str] | None = None) -> None:
        self.scope, self.start, self.identity, self._shown = scope, start, identity, shown
        self.subject = tenant_name(scope.prefix), name_in(start)
        self._kept = Kept[Reading]()
        self._builder = Builder(scope, start, identity)

    def __getstate__(self) -> State:
        return self.scope, self.start, self.identity, self._shown

    def __setstate__(self, state: State) -> None:
        """It reads nothing, so a collection that has been dropped raises when it is used, not in a pool's machinery."""
        self._attach(*state)

    def showing(self, columns: frozenset[str]) -> "LocalBackend":
        narrowed = copy(self)
        narrowed.__setstate__((self.scope, self.start, self.identity, columns))
        return narrowed

    def local_scope(self) -> Scope:
        return self.scope

    def read(self) -> Reading:
        """The collection as it is now. The Reading is reused by later calls until the tenant is written to."""
        reading = self._kept.value
        if reading is not None and reading.scope.is_current():
            return reading
        reading = Reading(self.scope.snapshot(), self.start, self.identity, self._shown)
        # A kept Reading would outlast the expiry of an access key, which only taking a snapshot notices.
        if isinstance(self.scope, LiveScope) and self.scope.expires is None:
            reading.scope.engine.follower.keep(self._kept, reading, reading.scope.fileset)
        return reading

    def stands_with(self, schema: Schema) -> bool:
        """Whether opening the collection again would find this one, with this schema and no change to take up."""
        try:
            return self.read().schema is schema and schema.definition.pending is None
        except NotFoundError:
            return False

    def write(self, step: Callable[[Writing], Result]) -> Result:
        """Runs `step` in a transaction, again after each conflict."""
        was_changing = False

        def attempt(scope: TransactionScope) -> Result:
            nonlocal was_changing
            writing = Writing(scope, self.start, self.identity)
            was_changing = writing.schema.definition.pending is not None
            return step(writing)

        try:
            return self.scope.atomic(attempt)
        except (InvalidInputError, UniqueError):
            # The refusal may have come from a change of columns that was given up.
            if not was_changing or self.read_to_write().schema.definition.pending is not None:
                raise
        return self.write(step)

    def read_to_write(self) -> Reading:
        """As `read`, after undoing any change of columns that was given up, whose limits must not refuse a write."""
        reading = self.read()
        definition = reading.schema.definition
        if definition.pending is None or definition.change is None:
            return reading
        self._builder.undo_if_given_up(definition.change)
        return self.read()

    def query(self, conditions: Conditions) -> Query:
        reading = self.read()
        if reading.schema.is_unpublished:
            raise self._not_published()
        return Query(reading, conditions)

    def _not_published(self) -> InvalidInputError:
        return InvalidInputError(f"collection {self.subject[1]!r} is not published to search; call publish() first")

    def admitted(self, conditions: Conditions) -> Query:
        """The query, once it has been counted against the tenant's rate of searches."""
        # As `query`, inlined, since every search comes here.
        reading = self.read()
        if reading.schema.is_unpublished:
            raise self._not_published()
        query = Query(reading, conditions)
        if reading.rules.quota is not None and (enforcer := reading.scope.engine.enforcer) is not None:
            enforcer.admit_search(reading.scope.prefix, reading.rules.quota)
        if query.wants_chunks:
            ask_for_chunks(reading.scope.engine, self.start, 1)
        return query

    def run(self, call: RecordCall[Parameters, Answer], *arguments: Parameters.args, **_: Parameters.kwargs) -> Answer:
        return call.function(self, *arguments, **_)

    def ask(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer:
        return call.function(self, conditions, *arguments, timeout)

    def schema(self) -> Schema:
        return self.read().schema

    def get(self, id: str) -> Record | None:
        # The start of `read`, inlined: the call would take a tenth of the time of a get.
        reading = self._kept.value
        if reading is None or not reading.scope.is_current():
            reading = self.read()
        key = encode_id(id)
        if reading.scope is self.scope:
            reading.note_read(RECORDS, key, key + b"\0")
        return reading.schema.whole.fetch(reading.records, key)

    def scan(self, where: Where | None, start: bytes = b"") -> Iterator[tuple[str, Record]]:
        reading = self.read()
        decode = reading.schema.whole
        return ((id.decode(), decode(stored)) for id, stored in matching_rows(reading, where, start))

    def put_many(self, pairs: RecordPairs) -> None:
        reading = self.read_to_write()
        encoder, look = reading.schema, None if reading.rules.quota is None else self.scope.snapshot
        # The pairs may take long to come, and a Reading keeps files on the disk.
        del reading
        batch = encode_batch(encoder, pairs, look)
        self.write(lambda writing: writing.apply(writing.adopt(encoder, batch)))

    def load(self, pairs: RecordPairs) -> None:
        with self.scope.loading() as load:
            self.add_to(load, pairs)

    def add_to(self, load: Load, pairs: RecordPairs) -> None:
        CollectionLoad(load, self.read_to_write()).add(pairs)

    def change_columns(self, edit: Edit, *, rebuild: bool = False, is_cautious: bool = False) -> None:
        self._builder.change(edit, rebuild=rebuild, is_cautious=is_cautious)

    def switch_index(self, compound: Compound, is_wanted: bool) -> None:
        self._builder.change(dict, compounds=switching(compound, is_wanted))

    def switch_publishing(self, published: bool) -> None:
        self._builder.change(dict, published=published)

    def set_synonyms(self, synonyms: SynonymGroups) -> None:
        self.write(lambda writing: set_synonyms(writing, synonyms))

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        query = self.admitted(conditions)
        self.has_analytics = query.reading.rules.analytics
        if request.max_bytes is not None:
            return _find_within_size(query, conditions, request)
        # The start of `_find`, inlined, since most searches end here.
        return find(query, request) if conditions.rank is None else _find(query, conditions, request)

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:
        now = self.read().scope
        if now.engine.enforcer is not None:
            note_search(now.engine.enforcer, now.prefix, conditions, matches, started)

    def refund_search(self) -> None:
        reading = self.read()
        if reading.rules.quota is not None and (enforcer := reading.scope.engine.enforcer) is not None:
            enforcer.refund_search(reading.scope.prefix, reading.rules.quota)

    def may_block(self) -> bool:
        reading = self.read()
        # Under a quota, a search may wait for the lock on the file of rates.
        return reading.rules.quota is not None or indexes_of(reading.schema).any_is_slow
