"""What a client can ask of a replica. Tables go by name and id, and their rows as they are stored."""

from collections.abc import Callable, Iterator
from typing import Any

from keyrange.collections import directory
from keyrange.collections.local import LocalCollection
from keyrange.maintenance.stats import tenant_prefixes
from keyrange.meta.names import tenant_name
from keyrange.meta.rows import Identity
from keyrange.records.reading import collection_start
from keyrange.search.query import Conditions
from keyrange.tables.scope import Scope, dropped
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Table

# The name of a table or collection, and the id that tells it from a later one of that name.
Target = list[Any]


def identity_of(scope: SnapshotScope, table: Target) -> Identity:
    name, id = table
    identity = scope.identity(scope.prefix + name)
    if identity is None or identity.id != id:
        raise dropped(scope.prefix + name)
    return identity


def raw_table(scope: SnapshotScope, table: Target) -> Table:
    return scope.open_raw(scope.prefix + table[0], identity_of(scope, table))


def local(scope: Scope, collection: Target) -> LocalCollection:
    name, id = collection
    return LocalCollection(scope, collection_start(scope.prefix, name), Identity(id, 0, 0))


def spread_marker(scope: SnapshotScope, name: str) -> dict[str, Any] | None:
    """Whose the parts of a spread collection are, and their ids by shard."""
    marker = scope.find(directory.marker_key(scope.prefix, name))
    return None if marker is None else marker[b""]


def _find_table(scope: SnapshotScope, name: bytes) -> list[int] | None:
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


def _search(scope: SnapshotScope, collection: Target, conditions: list[Any], *options: Any) -> list[Any]:
    hits, weights, more = local(scope, collection)._find(Conditions(*conditions), *options)
    return [[[hit.id, hit.record, hit.distance_m, hit.score, hit._key] for hit in hits], weights, more]


def _on_conditions(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda scope, collection, conditions, *rest: method(local(scope, collection), Conditions(*conditions), *rest)


READS: dict[str, Callable[..., Any]] = {
    "tenants": lambda scope: map(tenant_name, tenant_prefixes(scope.engine)),
    "exists": lambda scope: bool(scope.table_keys()),
    "usage": lambda scope: scope.usage(),
    "quota": lambda scope: scope.rules().quota,
    "tables": lambda scope: scope.table_names(),
    "collections": directory.collection_names,
    "spread_markers": lambda scope: {name: spread_marker(scope, name) for name in directory.spread_names(scope)},
    "find_table": _find_table,
    "get_rows": lambda scope, table, keys: raw_table(scope, table).get_many(keys),
    "has_row": lambda scope, table, key: key in raw_table(scope, table),
    "scan_rows": _scan_rows,
    "measure_rows": lambda scope, table, start, stop: raw_table(scope, table)._measure(start, stop, None),
    "find_collection": lambda scope, name: (
        spread_marker(scope, name) or directory.open_collection(scope, name)._identity.id
    ),
    "layout": lambda scope, collection: local(scope, collection)._schema().definition.encode(),
    "get_records": lambda scope, collection, ids: local(scope, collection).get_many(ids),
    "source_version": lambda scope, collection, id: local(scope, collection).source_version(id),
    "scan_records": lambda scope, collection, where: map(list, local(scope, collection).scan(where)),
    "length": lambda scope, collection: len(local(scope, collection)),
    "search": _search,
    "statistics": _on_conditions(LocalCollection._statistics),
    "count": _on_conditions(LocalCollection._count),
    "count_cells": _on_conditions(LocalCollection._count_cells),
    "explain": _on_conditions(LocalCollection._explain),
}
