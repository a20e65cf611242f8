"""Changing a collection's columns and indexes. Each takes many transactions, and goes on where a crash has left it."""

from keyrange.cluster.node.operations.operation import IncomingWrite, as_write
from keyrange.cluster.node.operations.reads import Target, local
from keyrange.collections.directory import open_collection
from keyrange.indexing.building import ReplicaBuilder
from keyrange.indexing.changes import by_name
from keyrange.indexing.compounds import Compound, switching
from keyrange.records.columns import Column
from keyrange.tables.live import LiveScope


def _builder(scope: LiveScope, collection: Target) -> ReplicaBuilder:
    found = local(scope.snapshot(), collection)
    return ReplicaBuilder(scope, found.start, found.identity)


def _name(write: IncomingWrite) -> str:
    return f"{write.new_id:016x}"


def _change_columns(
    scope: LiveScope, write: IncomingWrite, collection: Target, before: list[Column], after: list[Column], rebuild: bool
) -> bool:
    """Changes the columns from `before` to `after`. Returns False if they are no longer `before`."""
    builder = _builder(scope, collection)
    if not builder.has_begun(_name(write)):
        builder.settle()
        if builder.columns() != before:
            return False
    is_cautious = write.is_from_first_release
    builder.change_once(_name(write), lambda _: by_name(after), rebuild=rebuild, is_cautious=is_cautious)
    return True


def _switch_index(scope: LiveScope, write: IncomingWrite, collection: Target, compound: Compound, wanted: bool) -> None:
    _builder(scope, collection).change_once(_name(write), dict, compounds=switching(compound, wanted))


def _switch_publishing(scope: LiveScope, write: IncomingWrite, collection: Target, published: bool) -> None:
    _builder(scope, collection).change_once(_name(write), dict, published=published)


def _settle_columns(scope: LiveScope, _: IncomingWrite, name: str) -> None:
    found = open_collection(scope.snapshot(), name)
    ReplicaBuilder(scope, found.start, found.identity).settle()


WRITES = {
    "change_columns": as_write(_change_columns, is_repeatable=True),
    "switch_index": as_write(_switch_index, is_repeatable=True),
    "switch_publishing": as_write(_switch_publishing, is_repeatable=True),
    "settle_columns": as_write(_settle_columns, is_repeatable=True),
}
