"""What both the text and the page of `engine inspect` show: lists of tenants and collections, and tables' notes."""

from collections.abc import Sequence
from typing import NamedTuple

from keyrange import TableLayout
from keyrange.tools.inspection import Inspection
from keyrange.tools.terminal import counted, size
from keyrange.tools.times import show_duration
from keyrange.tools.totals import Totals, worth_listing

ROLE_NOTES = {"history": "change history", "dictionaries": "for compression", "appended": "last appended key"}


class Listing(NamedTuple):
    """The first `names` columns hold users' names, and the rest figures. `notes` account for what has no row."""

    header: tuple[str, ...]
    names: int
    rows: list[tuple[str, ...]]
    notes: list[str]


def left_out(noun: str, totals: Sequence[Totals]) -> list[str]:
    if not totals:
        return []
    live, dead = sum(each.live_bytes for each in totals), sum(each.dead_bytes for each in totals)
    return [f"and {counted(len(totals), f'more {noun}')} with {size(live)} live, {size(dead)} dead"]


def table_notes(table: TableLayout) -> str:
    """Empty for most tables. Where it is for all that are listed, their list has no such column."""
    notes = (
        ROLE_NOTES.get(table.role),
        table.ttl and f"ttl {show_duration(table.ttl)}",
        table.expired_rows and f"{table.expired_rows:,} expired",
        table.compress and "compressed",
    )
    return ", ".join(str(note) for note in notes if note)


def _sizes(totals: Totals) -> tuple[str, ...]:
    return size(totals.live_bytes), size(totals.dead_bytes), size(totals.file_bytes)


def tenant_listing(inspection: Inspection, count: int) -> Listing:
    listed, rest = worth_listing(inspection.tenants, count, lambda each: each.waste)
    rows = [
        (tenant, f"{tables:,}" if tables else "dropped", f"{total.rows:,}", *_sizes(total), size(leftover))
        for tenant, tables, total, leftover in listed
    ]
    leftover = size(sum(each.leftover_bytes for each in rest))
    notes = [f"{note}, {leftover} left over" for note in left_out("tenant", [each.total for each in rest])]
    return Listing(("tenant", "tables", "rows", "live", "dead", "in files", "left over"), 1, rows, notes)


def collection_listing(inspection: Inspection, count: int) -> Listing:
    listed, rest = worth_listing(inspection.collections, count, lambda each: each.total.dead_bytes)
    rows = [
        (tenant, name, f"{records.rows:,}", size(records.live_bytes), size(indexes.live_bytes), *_sizes(total))
        for tenant, name, records, indexes, total in listed
    ]
    header = "tenant", "collection", "records", "in records", "in indexes", "live", "dead", "in files"
    return Listing(header, 2, rows, left_out("collection", [each.total for each in rest]))
