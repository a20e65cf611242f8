"""What a client can ask of a replica. Tables go by name and id, and their rows as they are stored."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from keyrange.checks import from_later_release
from keyrange.cluster.formats import flag_of_more, is_of_first_format
from keyrange.cluster.node.operations.operation import Operation, as_read, parameters_of
from keyrange.cluster.parts import owner_of_parts
from keyrange.cluster.protocol import LazyList
from keyrange.collections import directory
from keyrange.collections.backend import RecordCall, Routing, SearchCall
from keyrange.collections.calls import RECORD_CALLS, SEARCH_CALLS
from keyrange.collections.front import TRIAL_SECONDS
from keyrange.collections.local import LocalBackend
from keyrange.errors import InvalidInputError, TimedOutError
from keyrange.layers.expired import live_totals
from keyrange.meta.names import describe
from keyrange.meta.rows import Identity
from keyrange.records.members import collection_start
from keyrange.records.values import encode_ids
from keyrange.search.arguments import BY_POSITION, Conditions, PageRequest, from_listed
from keyrange.search.hit import sort_key
from keyrange.tables.directory import dropped
from keyrange.tables.live import LiveScope
from keyrange.tables.scope import Scope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Table

# The name of a table or collection, and the id that tells it from a later one of that name. A collection's may
# go on with the only columns that are to be shown.
Target = list[Any]
# How many rows or records a replica reads at a time for one answer, and how many hits it packs.
FETCHED_AT_ONCE, PACKED_AT_ONCE = 8, 20


def _name_and_id(target: Target) -> tuple[Any, int]:
    name, id, *more = target
    if more:
        raise from_later_release("this way of naming a table or a collection")
    return name, id


def identity_of(scope: SnapshotScope, table: Target) -> Identity:
    name, id = _name_and_id(table)
    identity = scope.identity(scope.prefix + name)
    if identity is None or not identity.same_table(identity._replace(id=id)):
        raise dropped(scope.prefix + name)
    return identity


def raw_table(scope: SnapshotScope, table: Target) -> Table:
    return scope.open_raw(scope.prefix + table[0], identity_of(scope, table))


def local(scope: Scope, collection: Target) -> LocalBackend:
    shown = collection[2] if len(collection) == 3 and isinstance(collection[2], list) else None
    name, id = _name_and_id(collection if shown is None else collection[:2])
    whole = LocalBackend(scope, collection_start(scope.prefix, name), Identity(id, 0, 0))
    return whole if shown is None else whole.showing(frozenset(shown))


def spread_marker(scope: SnapshotScope, name: str) -> dict[str, Any] | None:
    """The collection's marker if it is spread: the prefix that its parts are under, and their ids by shard."""
    marker = scope.find(directory.marker_key(scope.prefix, name))
    return None if marker is None else marker[b""]


def for_any_client(key: bytes, identity: Identity) -> list[Any]:
    """The fields that version 0.1.0 knows. Its clients would misread a newer kind of table, so that is refused."""
    if not is_of_first_format(identity):
        raise InvalidInputError(f"{describe(key)} has options from a later release; upgrade keyrange")
    return list(identity[:3])


def _find_table(scope: SnapshotScope, name: bytes) -> list[Any] | None:
    identity = scope.identity(scope.prefix + name)
    return None if identity is None else for_any_client(scope.prefix + name, identity)


def _describe_table(scope: SnapshotScope, name: bytes) -> list[Any] | None:
    identity = scope.identity(scope.prefix + name)
    return None if identity is None else list(identity)


def _scan_rows(
    scope: SnapshotScope,
    table: Target,
    start: bytes,
    stop: bytes | None,
    reverse: bool,
    limit: int | None,
    values: bool,
) -> Iterator[Any]:
    pairs = raw_table(scope, table).scan(start, stop, reverse=reverse, limit=limit)
    return map(list, pairs) if values else (key for key, _ in pairs)


def _measure_rows(scope: SnapshotScope, table: Target, start: bytes, stop: bytes | None) -> tuple[int, int]:
    identity = identity_of(scope, table)
    return live_totals(scope.layer(scope.prefix + table[0], identity.id), scope.clock_for(identity), start, stop)


def _shorter(timeout: float | None, seconds: float | None) -> float | None:
    """A search need not go on once its client has stopped waiting."""
    return min((each for each in (timeout, seconds) if each is not None), default=None)


def _layout(scope: SnapshotScope, collection: Target) -> bytes:
    definition = local(scope, collection).schema().definition
    # An abridged definition still has the first defaults of the columns that it hides.
    return (definition if len(collection) == 2 else definition.without_dropped_fills()).encode()


@contextmanager
def _refunding_trial(backend: LocalBackend, timeout: float | None) -> Iterator[None]:
    """As in Collection. The client cannot do it, since it does not know whether a search that timed out was charged."""
    if timeout is None or timeout > TRIAL_SECONDS:
        yield
        return
    deadline = time.monotonic() + timeout
    try:
        yield
        if time.monotonic() > deadline:
            # Its client has stopped waiting, and must not pay for this answer either.
            raise TimedOutError("the search did not end within its timeout")
    except TimedOutError:
        backend.refund_search()
        raise


def _owner_has_analytics(part: SnapshotScope) -> bool:
    """For a part of a spread collection. Only the part on its tenant's own shard can find that it has."""
    owner = owner_of_parts(part.prefix)
    return owner is not None and LiveScope(part.engine, owner).snapshot().rules().analytics


def _search(
    scope: SnapshotScope, collection: Target, conditions: list[Any], *request: Any, seconds: float | None
) -> list[Any] | LazyList:
    page = from_listed(PageRequest, request)
    backend, timeout = local(scope, collection), _shorter(page.timeout, seconds)
    with _refunding_trial(backend, timeout):
        hits, weights, more, summary = backend.find(from_listed(Conditions, conditions), page._replace(timeout=timeout))
    flag = flag_of_more(more, is_recorded=backend.has_analytics or _owner_has_analytics(scope))
    sent = [[hit.id, hit.record, hit.distance_m, hit.score, sort_key(hit)] for hit in hits]
    rest = [weights, flag, *(summary or ())]
    # Hits share a column's default, which takes its room in each of them once they are packed.
    return [sent, *rest] if len(sent) <= PACKED_AT_ONCE else LazyList(1 + len(rest), [LazyList(len(sent), sent), *rest])


def _record_read(call: RecordCall[..., Any]) -> Operation:
    def run(scope: SnapshotScope, collection: Target, *arguments: Any) -> Any:
        backend = local(scope, collection)
        if call.routing is not Routing.IDS_IN_ORDER or len(ids := arguments[0]) <= FETCHED_AT_ONCE:
            return call.function(backend, *arguments)
        encode_ids(ids)
        return _in_runs(lambda some: call.function(backend, some, *arguments[1:]), ids)

    return Operation(run, parameters_of(call.function))


def _in_runs(fetch: Callable[[list[Any]], list[Any]], keys: list[Any]) -> LazyList:
    """A short request can name one large row thousands of times, so the answer must never be held whole."""
    runs = (keys[start : start + FETCHED_AT_ONCE] for start in range(0, len(keys), FETCHED_AT_ONCE))
    return LazyList(len(keys), chain.from_iterable(map(fetch, runs)))


def _search_read(call: SearchCall[Any]) -> Operation:
    def run(
        scope: SnapshotScope, collection: Target, conditions: list[Any], *arguments: Any, seconds: float | None = None
    ) -> Any:
        if call.timed:
            arguments = *arguments[:-1], _shorter(arguments[-1], seconds)
        backend = local(scope, collection)
        with _refunding_trial(backend, arguments[-1] if call.timed else None):
            return call.function(backend, from_listed(Conditions, conditions), *arguments)

    return Operation(run, parameters_of(call.function) - (not call.timed), is_long=True, is_timed=call.timed)


# Each takes a snapshot of the tenant, and then the client's arguments.
_OWN_READS: dict[str, Callable[..., Any]] = {
    "exists": lambda scope: bool(scope.table_keys()),
    "usage": lambda scope: scope.usage(),
    "quota": lambda scope: scope.rules().quota,
    "tables": lambda scope: scope.table_names(),
    "collections": directory.collection_names,
    "spread_markers": lambda scope: {name: spread_marker(scope, name) for name in directory.spread_names(scope)},
    "find_table": _find_table,
    "describe_table": _describe_table,
    "row_expiry": lambda scope, table, key: raw_table(scope, table).expires(key),
    "get_rows": lambda scope, table, keys: _in_runs(raw_table(scope, table).get_many, keys),
    "has_row": lambda scope, table, key: key in raw_table(scope, table),
    "scan_rows": _scan_rows,
    "measure_rows": _measure_rows,
    "find_collection": lambda scope, name: (
        spread_marker(scope, name) or directory.open_collection(scope, name).identity.id
    ),
    "layout": _layout,
    "scan_records": lambda scope, collection, where, start=b"": map(list, local(scope, collection).scan(where, start)),
}
_LONG_READS = "usage", "scan_rows", "measure_rows", "scan_records"
READS = {
    **{name: as_read(run, is_long=name in _LONG_READS) for name, run in _OWN_READS.items()},
    **{call.name: _record_read(call) for call in RECORD_CALLS if not call.writes},
    **{call.name: _search_read(call) for call in SEARCH_CALLS},
    # The collection and the conditions, and then a PageRequest as `listed` gives it.
    "search": Operation(_search, 2 + len(BY_POSITION[PageRequest]) + 1, is_long=True, is_timed=True),
}
