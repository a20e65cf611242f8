"""Sums over tables, for each tenant and each collection, and the choice of which to list."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from typing import NamedTuple, TypeVar

import keyrange
from keyrange import TableLayout

# How a layout names the hidden tables of a collection. A user may give a plain table such a name too.
MEMBER = re.compile(r"\$(?P<collection>.+)/(?P<member>records|state|versions|index \d+)", re.DOTALL)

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
            sum(table.rows for table in tables),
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


def tenant_totals(tables: Sequence[TableLayout], leftovers: Counter[str]) -> list[TenantTotals]:
    """Largest first."""
    owned = {tenant: list[TableLayout]() for tenant in leftovers} | _grouped(tables, lambda table: table.tenant)
    totals = (TenantTotals(tenant, len(own), Totals.of(own), leftovers[tenant]) for tenant, own in owned.items())
    return sorted(totals, key=lambda each: (-each.total.live_bytes - each.total.dead_bytes, each.tenant))


def collection_totals(
    store: "keyrange.Store | keyrange.ShardedStore", tables: Sequence[TableLayout]
) -> list[CollectionTotals]:
    """Largest first. The parts of a spread collection are summed over the shards."""
    totals = []
    candidates = (table for table in tables if MEMBER.fullmatch(table.table))
    for tenant, own in _grouped(candidates, lambda table: table.tenant).items():
        collections = _grouped(_members(store, tenant, own), lambda table: table.table[1:].rpartition("/")[0])
        for name, members in collections.items():
            kinds = _grouped(members, lambda table: table.table.rpartition("/")[2].split()[0])
            parts = kinds.get("records", []), kinds.get("index", []), members
            totals.append(CollectionTotals(tenant, name, *map(Totals.of, parts)))
    return sorted(totals, key=lambda each: (-each.total.live_bytes - each.total.dead_bytes, each[:2]))


def _members(
    store: "keyrange.Store | keyrange.ShardedStore", tenant: str, candidates: list[TableLayout]
) -> Iterator[TableLayout]:
    """Those of a tenant's tables with a member's name that do belong to a collection."""
    try:
        owner = store.tenant(tenant, create=False)
        plain, collections = set(owner.tables()), set(owner.collections())
    except (keyrange.CorruptionError, keyrange.NotFoundError):
        # The tenant is damaged or has just been dropped, so the names are all there is to go by.
        yield from candidates
        return
    for name, namesakes in _grouped(candidates, lambda table: table.table).items():
        if name[1:].rpartition("/")[0] not in collections:
            continue
        if name in plain:
            with suppress(keyrange.CorruptionError, keyrange.NotFoundError):
                namesakes.remove(_layout_of(owner.table(name, create=False), namesakes))
        yield from namesakes


def _layout_of(table: keyrange.Table, namesakes: list[TableLayout]) -> TableLayout:
    extents, rows = table.extents(), len(table)
    return min(namesakes, key=lambda each: (each.extents != extents, abs(each.rows - rows)))


def worth_listing(items: Sequence[Item], count: int, waste: Callable[[Item], int]) -> tuple[list[Item], list[Item]]:
    """(listed, left out). The first `count` are listed, and so are the `count` with most waste, wherever they stand."""
    wasteful = (index for index, item in enumerate(items) if waste(item))
    chosen = {*range(min(count, len(items))), *nlargest(count, wasteful, key=lambda index: waste(items[index]))}
    return [items[index] for index in sorted(chosen)], [item for index, item in enumerate(items) if index not in chosen]
