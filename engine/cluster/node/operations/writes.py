"""What a message in a stream can do to a replica. From the same state, each has the same outcome on every one."""

from collections.abc import Sequence
from typing import Any

from keyrange.checks import column_error
from keyrange.cluster.formats import has_later_operator, is_of_first_format
from keyrange.cluster.node.operations.operation import (
    IncomingWrite,
    Operation,
    as_write,
    parameters_of,
    require_known_types,
)
from keyrange.cluster.node.operations.reads import Target, for_any_client, identity_of, local, raw_table, spread_marker
from keyrange.collections import directory
from keyrange.collections.backend import RecordCall
from keyrange.collections.calls import RECORD_CALLS
from keyrange.encoding.codec import Codec
from keyrange.indexing.changes import blueprint_of
from keyrange.indexing.compounds import Compound
from keyrange.meta.rows import Identity
from keyrange.records.columns import Column
from keyrange.search.values.where import NEGATION
from keyrange.tables.abstract import ATOMIC_CALLS, Ttl
from keyrange.tables.atomic import AtomicCall
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.quota import impose


def _create_table(
    scope: TransactionScope, write: IncomingWrite, name: bytes, keys: int, values: int, ttl: float | None = None
) -> list[Any]:
    require_known_types(keys, values)
    key = scope.prefix + name
    identity = scope.identity(key)
    if identity is None:
        scope.create(key, identity := Identity(write.new_id, keys, values, ttl))
    if write.is_from_first_release or is_of_first_format(identity):
        return for_any_client(key, identity)
    return list(identity)


def _put_rows(scope: TransactionScope, write: IncomingWrite, table: Target, ttl: Ttl = None) -> None:
    raw_table(scope, table).put_many(write.items, ttl)


def _delete_keys(scope: TransactionScope, write: IncomingWrite, table: Target) -> None:
    raw_table(scope, table).delete_many(key for (key,) in write.items)


def _create_collection(
    scope: TransactionScope,
    write: IncomingWrite,
    name: str,
    columns: list[Column],
    exist_ok: bool,
    indexes: Sequence[Compound] = (),
    published: bool = True,
) -> int:
    # Nodes of version 0.1.0 apply its clients' writes too, and have only the first analyzer.
    wanted = blueprint_of(columns, indexes, published)._replace(is_cautious=write.is_from_first_release)
    return directory.create_collection(scope, name, wanted, exist_ok, Identity(write.new_id, 0, 0)).identity.id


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


def _table_write(call: AtomicCall) -> Operation:
    def run(scope: TransactionScope, _: IncomingWrite, table: Target, *sent: Any) -> Any:
        identity, key = identity_of(scope, table), scope.prefix + table[0]
        # Decoding and encoding again could change a value, so that is done only for a call that needs it.
        codec = Codec(0, 0) if call.opaque else Codec(identity.keys, identity.values)
        rows = scope.open_raw(key, identity) if call.opaque else scope.find(key)
        arguments = (role.decode(codec, each) for role, each in zip(call.takes, sent, strict=True))
        return call.gives.encode(codec, call.function(rows, *arguments))

    return Operation(run, 1 + len(call.takes))


def _record_write(call: RecordCall[..., Any]) -> Operation:
    def run(scope: TransactionScope, write: IncomingWrite, collection: Target, *arguments: Any) -> Any:
        if write.is_from_first_release and has_later_operator(call.name, (collection, *arguments)):
            raise column_error(NEGATION, "there is no such column; this filter needs a later client")
        return call.function(local(scope, collection), *arguments)

    return Operation(run, parameters_of(call.function))


# Each of these runs in one transaction, which also records the sequence of its message.
IN_ONE_BATCH = {
    "create_table": as_write(_create_table),
    "drop_table": as_write(lambda scope, _, name: scope.drop_table(name), removes=True),
    "put_rows": as_write(_put_rows, takes_items=True),
    "delete_keys": as_write(_delete_keys, takes_items=True),
    "delete_row": as_write(lambda scope, _, table, key: raw_table(scope, table).delete(key)),
    "delete_rows": as_write(lambda scope, _, table, start, stop: raw_table(scope, table).delete_range(start, stop)),
    **{call.name: _table_write(call) for call in ATOMIC_CALLS},
    "create_collection": as_write(_create_collection),
    "drop_collection": as_write(lambda scope, _, name: directory.drop_collection(scope, name), removes=True),
    "mark_spread": as_write(_mark_spread),
    "unmark_spread": as_write(_unmark_spread, removes=True),
    "put_records": as_write(lambda scope, write, target: local(scope, target).put_many(write.items), takes_items=True),
    **{call.name: _record_write(call) for call in RECORD_CALLS if call.writes},
    "set_synonyms": as_write(lambda scope, _, target, groups: local(scope, target).set_synonyms(groups)),
    "set_quota": as_write(lambda scope, _, limits: impose(scope, limits), removes=True),
}


def _load_rows(scope: LiveScope, write: IncomingWrite, table: Target, ttl: Ttl = None) -> None:
    scope.load(raw_table(scope.snapshot(), table), write.items, ttl)


# These do not run in one transaction with their sequence. That is safe, since repeating one changes nothing.
REPEATABLE = {
    "load_rows": as_write(_load_rows, takes_items=True),
    "load_records": as_write(lambda scope, write, target: local(scope, target).load(write.items), takes_items=True),
    "drop_tenant": as_write(lambda scope, _: bool(scope.drop_all())),
}
WRITES = IN_ONE_BATCH | {name: each._replace(is_repeatable=True) for name, each in REPEATABLE.items()}
