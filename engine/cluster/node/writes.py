"""What a message in a stream can do to a replica. From the same state, each has the same outcome on every one."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from keyrange.cluster.node.reads import Target, identity_of, local, raw_table, spread_marker
from keyrange.collections import directory
from keyrange.collections.local import LocalCollection
from keyrange.indexing.changes import by_name
from keyrange.meta.rows import Identity
from keyrange.records.columns import Column
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.quota import impose


class IncomingWrite(NamedTuple):
    """`new_id` is for a table or collection that it creates. `items` came behind the arguments."""

    new_id: int
    items: Iterable[Any]


def _create_table(scope: TransactionScope, write: IncomingWrite, name: bytes, keys: int, values: int) -> list[int]:
    identity = scope.identity(scope.prefix + name)
    if identity is None:
        scope.create(scope.prefix + name, identity := Identity(write.new_id, keys, values))
    return list(identity)


def _pop_last(scope: TransactionScope, _: IncomingWrite, table: Target) -> list[bytes] | None:
    rows = raw_table(scope, table)
    return list(rows.popitem()) if rows else None


def _fill_row(scope: TransactionScope, _: IncomingWrite, table: Target, key: bytes, value: bytes) -> bytes | None:
    rows = raw_table(scope, table)
    old: bytes | None = rows.get(key)
    if old is None:
        rows.put(key, value)
    return old


def _create_collection(
    scope: TransactionScope, write: IncomingWrite, name: str, columns: list[Column], exist_ok: bool
) -> int:
    return directory.create_collection(scope, name, columns, exist_ok, Identity(write.new_id, 0, 0))._identity.id


def _mark_spread(scope: TransactionScope, write: IncomingWrite, name: str, marker: dict[str, Any]) -> dict[str, Any]:
    """Returns the marker that is there afterwards, which may be another client's."""
    if (existing := spread_marker(scope, name)) is not None:
        return existing
    directory.require_room_to_spread(scope, name)
    scope.create(directory.marker_key(scope.prefix, name), Identity(write.new_id, 0, 1)).put(b"", marker)
    return marker


def _unmark_spread(scope: TransactionScope, _: IncomingWrite, name: str, marker: dict[str, Any]) -> None:
    if spread_marker(scope, name) == marker:
        scope.drop([directory.marker_key(scope.prefix, name)])


def _on_collection(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda scope, _, collection, *arguments: method(local(scope, collection), *arguments)


# Each in one transaction, with the sequence of its message.
IN_ONE_BATCH: dict[str, Callable[..., Any]] = {
    "create_table": _create_table,
    "drop_table": lambda scope, _, name: scope.drop_table(name),
    "put_rows": lambda scope, write, table: raw_table(scope, table).put_many(write.items),
    "delete_row": lambda scope, _, table, key: raw_table(scope, table).delete(key),
    "delete_rows": lambda scope, _, table, start, stop: raw_table(scope, table)._delete_range(start, stop, None),
    "pop_row": lambda scope, _, table, key: raw_table(scope, table).pop(key, None),
    "pop_last": _pop_last,
    "fill_row": _fill_row,
    "create_collection": _create_collection,
    "drop_collection": lambda scope, _, name: directory.drop_collection(scope, name),
    "mark_spread": _mark_spread,
    "unmark_spread": _unmark_spread,
    "put_record": _on_collection(LocalCollection.put),
    "put_records": lambda scope, write, collection: local(scope, collection).put_many(write.items),
    "update_record": _on_collection(LocalCollection.update),
    "delete_record": _on_collection(LocalCollection.delete),
    "delete_records": _on_collection(LocalCollection.delete_many),
    "update_where": _on_collection(LocalCollection.update_where),
    "delete_where": _on_collection(LocalCollection.delete_where),
    "set_quota": lambda scope, _, limits: impose(scope, limits),
}


def _load_rows(scope: LiveScope, write: IncomingWrite, table: Target) -> None:
    key, identity = scope.prefix + table[0], identity_of(scope.snapshot(), table)
    covers = scope.snapshot().layer(key, identity.id).first() is not None
    with scope.loading() as load:
        load.add_sorted(key, identity, lambda sorter: sorter.add_pairs(write.items), filtered=covers)


def _change_columns(
    scope: LiveScope, _: IncomingWrite, collection: Target, before: list[Column], after: list[Column], rebuild: bool
) -> bool:
    """False if someone else has changed the columns first."""
    records = local(scope, collection)
    # This finishes a change that a crash cut off.
    records._change_columns(lambda columns: columns)
    if records.columns != before:
        return False
    records._change_columns(lambda _: by_name(after), rebuild=rebuild)
    return True


# Too large for a transaction. Doing one of these a second time changes nothing.
REPEATABLE: dict[str, Callable[..., Any]] = {
    "load_rows": _load_rows,
    "load_records": lambda scope, write, collection: local(scope, collection).load(write.items),
    "change_columns": _change_columns,
    "drop_tenant": lambda scope, _: scope.drop_all(),
}
