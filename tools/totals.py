"""Sums over tables, for each tenant and each collection, and the choice of which to list."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple, TypeVar

from keyrange import TableLayout

# The roles of the hidden tables that only accompany a tenant's rows. They take room, but count as no table and no row.
COMPANIONS = "history", "dictionaries", "appended"

Item = TypeVar("Item")


class Totals(NamedTuple):
    """Live and dead bytes are keys and values, in the files or the log. `file_bytes` are the tables' extents."""

    rows: int
    live_bytes: int
    dead_bytes: int
    file_bytes: int

    @classmethod
    def of(cls, tables: Sequence[TableLayout]) -> "Totals":
        return cls(
            sum(table.rows for table in tables if table.role not in COMPANIONS),
            sum(table.live_bytes for table in tables),
            sum(table.dead_bytes for table in tables),
            sum(extent.length for table in tables for extent in table.extents),
        )


class TenantTotals(NamedTuple):
    """A dropped tenant has no tables, only `leftover_bytes`."""

    tenant: str
    tables: int
    total: Totals
    leftover_bytes: int

    @property
    def waste(self) -> int:
        return self.total.dead_bytes + self.leftover_bytes


class CollectionTotals(NamedTuple):
    """`total` also has what is neither records nor indexes: the definition, counters and versions."""

    tenant: str
    collection: str
    records: Totals
    indexes: Totals
    total: Totals


def _grouped(tables: Iterable[TableLayout], name: Callable[[TableLayout], str]) -> dict[str, list[TableLayout]]:
    groups = defaultdict(list)
    for table in tables:
        groups[name(table)].append(table)
    return groups


def count_tables(tables: Iterable[TableLayout]) -> int:
    return sum(table.role not in COMPANIONS for table in tables)


def tenant_totals(tables: Sequence[TableLayout], leftovers: Counter[str]) -> list[TenantTotals]:
    """Largest first."""
    owned = {tenant: list[TableLayout]() for tenant in leftovers} | _grouped(tables, lambda table: table.tenant)
    totals = (
        TenantTotals(tenant, count_tables(own), Totals.of(own), leftovers[tenant]) for tenant, own in owned.items()
    )
    return sorted(totals, key=lambda each: (-each.total.live_bytes - each.total.dead_bytes, each.tenant))


def collection_totals(tables: Sequence[TableLayout]) -> list[CollectionTotals]:
    """Largest first. The parts of a spread collection are summed over the shards."""
    totals = []
    for tenant, own in _grouped((each for each in tables if each.role == "collection"), attrgetter("tenant")).items():
        # A collection's tables are shown as `$NAME/records`, `$NAME/index 3` and so on.
        for name, members in _grouped(own, lambda table: table.table[1:].rpartition("/")[0]).items():
            kinds = _grouped(members, lambda table: table.table.rpartition("/")[2].split()[0])
            parts = kinds.get("records", []), kinds.get("index", []), members
            totals.append(CollectionTotals(tenant, name, *map(Totals.of, parts)))
    return sorted(totals, key=lambda each: (-each.total.live_bytes - each.total.dead_bytes, each[:2]))


def worth_listing(items: Sequence[Item], count: int, waste: Callable[[Item], int]) -> tuple[list[Item], list[Item]]:
    """(listed, left out). The first `count` are listed, and so are the `count` with most waste, wherever they stand."""
    wasteful = (index for index, item in enumerate(items) if waste(item))
    chosen = {*range(min(count, len(items))), *nlargest(count, wasteful, key=lambda index: waste(items[index]))}
    return [items[index] for index in sorted(chosen)], [item for index, item in enumerate(items) if index not in chosen]
