"""A scope is one tenant as a handle sees it: live, in a snapshot or in a transaction. All three have these methods:

    snapshot()        what a read that starts now sees
    atomic(function)  runs a write of several steps, in a transaction of its own unless the scope is one
    loading()         starts a bulk load, or raises where none is allowed

The functions here lead from a handle that a user passes in back to what is behind it. Each kind of handle registers
itself in its own module, which keeps the way to its insides out of its public methods.
"""

from functools import singledispatch
from typing import Any

from keyrange.tables.abstract import pairs_to_load
from keyrange.tables.handle import table_scope
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import Load
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.table import Table

# A TransactionScope is a SnapshotScope with writes on top.
Scope = LiveScope | SnapshotScope


@singledispatch
def scope_of(handle: object) -> Scope | None:
    """The scope of a table, or of a collection that is whole in one local store. None for anything else."""
    return None


@singledispatch
def add_to_load(handle: object, load: Load, pairs: Any) -> None:
    """Adds `pairs` to `load`, for the table or collection of `handle`, whose scope must be live."""
    raise TypeError(f"{handle!r} cannot be loaded")


@scope_of.register(Table)
def _scope_of_table(table: Table) -> Scope | None:
    # A cluster's tables count as instances of Table, but are not compiled handles.
    return table_scope(table) if type(table) is Table else None


@add_to_load.register(Table)
def _add_table_to_load(table: Table, load: Load, pairs: Any) -> None:
    table_scope(table).add_to(load, table, pairs_to_load(table, pairs))
