"""The operations of access keys and analytics. State checks the key that a call comes with before any of them runs."""

from typing import Any

from xxhash import xxh3_64_intdigest

from keyrange.cluster.node.operations.operation import IncomingWrite, as_read, as_write
from keyrange.cluster.node.operations.reads import spread_marker
from keyrange.cluster.rates import Buckets
from keyrange.collections import directory
from keyrange.meta.rows import Identity
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy import access, analytics
from keyrange.tenancy.enforcer import TenantEnforcer, bucket_name


def _request_rate(scope: SnapshotScope) -> list[float] | None:
    """The tenant's requests_per_second, and what its bucket owes as far as this replica has heard."""
    if (rate := scope.rules().requests) is None:
        return None
    enforcer = scope.engine.enforcer
    assert isinstance(enforcer, TenantEnforcer)
    assert isinstance(enforcer.search_rates, Buckets)
    return [rate, enforcer.search_rates.owed(bucket_name(scope.prefix, "requests_per_second", rate))]


def _open_collection(scope: SnapshotScope, name: str) -> list[Any]:
    """Its id and a digest of its definition; or if it is spread, its marker and None."""
    if (marker := spread_marker(scope, name)) is not None:
        return [marker, None]
    backend = directory.open_collection(scope, name)
    return [backend.identity.id, xxh3_64_intdigest(backend.schema().definition.encode())]


def _analytics_table(scope: SnapshotScope) -> list[Any] | None:
    identity = scope.identity(scope.prefix + analytics.ANALYTICS)
    return None if identity is None else list(identity)


def _add_tally(scope: TransactionScope, _: IncomingWrite, table: list[Any], counts: dict[str, dict[Any, int]]) -> None:
    analytics.add_tally(scope, Identity(*table), analytics.Tally(counts))


READS = {
    "check_key": as_read(lambda _: None),
    "authenticate": as_read(access.matching_row),
    "access_keys": as_read(access.key_rows),
    "request_rate": as_read(_request_rate),
    "open_collection": as_read(_open_collection),
    "analytics": as_read(analytics.stored_tally),
    "analytics_table": as_read(_analytics_table),
}
WRITES = {
    "create_key": as_write(lambda scope, write, name, row: access.store_key(scope, name, row, write.new_id)),
    "revoke_key": as_write(lambda scope, _, name: access.drop_key(scope, name), removes=True),
    "set_analytics": as_write(lambda scope, write, is_on: analytics.switch(scope, is_on, write.new_id), removes=True),
    # A tally that comes after its tenant was dropped must not bring that back.
    "add_tally": as_write(_add_tally, removes=True),
}
