"""A tenant's collections by name. A spread one has only a marker here; the sharded store has its parts."""

from keyrange.checks import encode_name
from keyrange.collections.front import Collection
from keyrange.collections.local import LocalBackend
from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.indexing import changes
from keyrange.meta.names import SPREAD, collection_starts
from keyrange.meta.rows import Identity
from keyrange.records.members import collection_start, name_in
from keyrange.records.reading import Reading
from keyrange.tables.scope import Scope
from keyrange.tables.transaction import TransactionScope


def marker_key(prefix: bytes, name: str) -> bytes:
    return prefix + SPREAD + encode_name(name, "collection")


def spread_names(scope: Scope) -> list[str]:
    start = scope.prefix + SPREAD
    return [key.removeprefix(start).decode() for key in scope.table_keys() if key.startswith(start)]


def _refuse_spread(scope: Scope, name: str) -> None:
    if scope.snapshot().identity(marker_key(scope.prefix, name)) is not None:
        raise InvalidInputError(f"collection {name!r} is spread, so snapshots, transactions and jobs cannot use it")


def require_room_to_spread(scope: Scope, name: str) -> None:
    if name in collection_names(scope):
        raise InvalidInputError(f"there is a collection {name!r} already, which is not spread")
    if scope.snapshot().rules().quota is not None:
        raise InvalidInputError("the tenant has a quota, which could not cover a spread collection")


def open_collection(scope: Scope, name: str) -> LocalBackend:
    try:
        return LocalBackend(scope, collection_start(scope.prefix, name))
    except NotFoundError:
        _refuse_spread(scope, name)
        raise


def collection_named(scope: Scope, name: str) -> Collection:
    return Collection(open_collection(scope, name))


def collection_names(scope: Scope) -> list[str]:
    return sorted([*map(name_in, collection_starts(scope.table_keys())), *spread_names(scope)])


def create_collection(
    scope: Scope, name: str, wanted: changes.Blueprint, exist_ok: bool, identity: Identity | None = None
) -> LocalBackend:
    start = collection_start(scope.prefix, name)

    def create(transaction: TransactionScope) -> None:
        if transaction.identity(marker_key(scope.prefix, name)) is not None:
            raise InvalidInputError(f"there is a spread collection {name!r} already")
        changes.create(transaction, start, wanted, exist_ok, identity)

    try:
        # Looked for first, so that `exist_ok` works where nothing can be written.
        changes.require_same(name, Reading(scope.snapshot(), start).schema, wanted.columns, exist_ok)
    except NotFoundError:
        scope.atomic(create)
    return LocalBackend(scope, start)


def drop_collection(scope: Scope, name: str) -> None:
    start = collection_start(scope.prefix, name)
    _refuse_spread(scope, name)
    scope.atomic(lambda transaction: changes.drop(transaction, start))
