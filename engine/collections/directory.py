"""A tenant's collections by name."""

from collections.abc import Iterable

from keyrange.collections.local import LocalCollection
from keyrange.errors import NotFoundError
from keyrange.meta.names import collection_starts
from keyrange.records import changes
from keyrange.records.columns import Column
from keyrange.records.reading import Reading, collection_start, name_in
from keyrange.tables.scope import Scope


def open_collection(scope: Scope, name: str) -> LocalCollection:
    return LocalCollection(scope, collection_start(scope.prefix, name))


def collection_names(scope: Scope) -> list[str]:
    return sorted(map(name_in, collection_starts(scope.table_keys())))


def create_collection(scope: Scope, name: str, columns: Iterable[Column], exist_ok: bool) -> LocalCollection:
    start, named = collection_start(scope.prefix, name), changes.by_name(columns)
    try:
        # Looked for first, so that `exist_ok` works where nothing can be written.
        changes.require_same(Reading(scope.frozen(), start), named, exist_ok)
    except NotFoundError:
        scope.atomic(lambda transaction: changes.create(transaction, start, named, exist_ok))
    return LocalCollection(scope, start)


def drop_collection(scope: Scope, name: str) -> None:
    start = collection_start(scope.prefix, name)
    scope.atomic(lambda transaction: changes.drop(transaction, start))
