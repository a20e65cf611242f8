"""Which format a call is sent in: the first, if version 0.1.0 has all that it uses.

A node of that version refuses an operation or an argument that it does not know, and goes on. Newer nodes would apply
the write, and the replicas would differ for good. Only a higher format makes it stop, or leave a read to another node.
"""

from collections.abc import Sequence
from typing import Any

from keyrange.cluster.protocol import FIRST_FORMAT, FORMAT
from keyrange.cluster.terms import WHERE_AT
from keyrange.meta.rows import KEY_TYPES, Identity
from keyrange.records.columns import Column
from keyrange.search.values.where import NEGATION, operators_in
from keyrange.tenancy.quota import RATES

# The writes of version 0.1.0, each with its number of arguments, and its reads. Nothing is ever added to these.
FIRST_WRITES = {
    "create_table": 3,
    "drop_table": 1,
    "put_rows": 1,
    "load_rows": 1,
    "delete_row": 2,
    "delete_rows": 3,
    "pop_row": 2,
    "pop_last": 1,
    "fill_row": 3,
    "create_collection": 3,
    "drop_collection": 1,
    "change_columns": 4,
    "mark_spread": 2,
    "unmark_spread": 2,
    "put_record": 4,
    "put_records": 1,
    "load_records": 1,
    "update_record": 3,
    "delete_record": 3,
    "delete_records": 2,
    "update_where": 3,
    "delete_where": 2,
    "set_quota": 1,
    "drop_tenant": 0,
}
FIRST_READS = {
    *("tenants", "exists", "usage", "quota", "tables", "collections", "spread_markers"),
    *("find_table", "get_rows", "has_row", "scan_rows", "measure_rows"),
    *("find_collection", "layout", "get_records", "source_version", "scan_records", "length"),
    *("search", "statistics", "count", "count_cells", "explain"),
}


def is_of_first_format(table: Identity) -> bool:
    """Whether version 0.1.0 has such tables."""
    return table.keys <= KEY_TYPES.index("tuple") and table.ttl is None and not table.compress


def format_of_write(operation: str, arguments: Sequence[Any]) -> int:
    if len(arguments) > FIRST_WRITES.get(operation, -1):
        return FORMAT
    # Later writes to a new kind of table need not be told apart, since an old node never gets past its creation.
    if operation == "create_table" and not is_of_first_format(Identity(0, *arguments[1:])):
        return FORMAT
    # A node of that version would count a rate by its own clock.
    if operation == "set_quota" and arguments[0].keys() & RATES:
        return FORMAT
    columns = (column for each in arguments if isinstance(each, list) for column in each if isinstance(column, Column))
    if operation in ("create_collection", "change_columns") and any(map(_is_later, columns)):
        return FORMAT
    return FORMAT if has_later_operator(operation, arguments) else FIRST_FORMAT


def _is_later(column: Column) -> bool:
    """A searched column may get the second analyzer, with which a node of version 0.1.0 would disagree."""
    return column.search or column.weight != 1 or bool(column.language) or (column.type == "vector" and column.index)


def has_later_operator(operation: str, arguments: Sequence[Any]) -> bool:
    return operation in WHERE_AT and NEGATION in operators_in(arguments[WHERE_AT[operation]])


def flag_of_more(more: bool, *, is_recorded: bool) -> bool | int:
    """Whether a search has more hits: as an int, and not a bool, if its client is to add it to the tenant's analytics.

    A client of version 0.1.0 would fail at a further field in the answer, but takes either for the same.
    """
    return int(more) if is_recorded else bool(more)


def format_of_read(operation: str) -> int:
    return FIRST_FORMAT if operation in FIRST_READS else FORMAT
