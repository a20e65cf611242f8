"""What `engine inspect` reports, as data and as text."""

from collections import Counter
from typing import Any

import keyrange
from keyrange import TableLayout
from keyrange.host.patience import Patience, Retries
from keyrange.tools.terminal import counted, print_table, printable, size

FILES_LISTED = 20
# Roughly what a keyfile spends on listing one table.
TRAILER_ENTRY = 44


def stored(table: TableLayout) -> int:
    return sum(extent.length for extent in table.extents)


class Inspection:
    """A store's stats and layout, taken so that they agree. `tables` come largest tenant first."""

    def __init__(self, store: "keyrange.Store | keyrange.ShardedStore", tenant: str | None) -> None:
        self.path, self.tenant = store.path, tenant
        retries = Retries(Patience(), "inspecting the store")
        while True:
            retries.count()
            self.stats, tables = store.stats(), store.layout(tenant)
            # An extent in a file that `stats` lacks means that the files changed between the two calls, so ask again.
            if all(extent.file in self.stats.files for table in tables for extent in table.extents):
                break
        self.tenant_sizes: Counter[str] = Counter()
        self.ranges: Counter[str] = Counter()
        for table in tables:
            self.tenant_sizes[table.tenant] += table.live_bytes + table.dead_bytes
            self.ranges.update(extent.file for extent in table.extents)
        self.tables = sorted(tables, key=lambda each: (-self.tenant_sizes[each.tenant], each.tenant, -each.live_bytes))
        self.rows = sum(table.rows for table in tables)
        self.live_bytes = sum(table.live_bytes for table in tables)
        self.dead_bytes = sum(table.dead_bytes for table in tables)
        if tenant is not None:
            held = sum(map(stored, tables))
        elif self.stats.segments or self.stats.log_bytes:
            held = sum(self.stats.files.values()) + self.stats.log_bytes - TRAILER_ENTRY * len(tables)
        else:
            held = 0
        self.reclaimable_bytes = max(0, held - sum(table.compacted_size for table in tables))

    def summary(self) -> list[str]:
        return [
            f"{counted(len(self.tenant_sizes), 'tenant')}, {counted(len(self.tables), 'table')}, "
            f"{counted(self.rows, 'row')}: {size(self.live_bytes)} live, {size(self.dead_bytes)} dead",
            f"{size(self.stats.log_bytes)} in the log; compaction would win about {size(self.reclaimable_bytes)}",
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "generation": self.stats.generation,
            "files": [{"name": name, "size": length} for name, length in self.stats.files.items()],
            "log_bytes": self.stats.log_bytes,
            "rows": self.rows,
            "live_bytes": self.live_bytes,
            "dead_bytes": self.dead_bytes,
            "reclaimable_bytes": self.reclaimable_bytes,
            "tables": [
                {**table._asdict(), "extents": [extent._asdict() for extent in table.extents]} for table in self.tables
            ],
        }


def print_inspection(inspection: Inspection, top: int) -> None:
    print(printable(inspection.path), *inspection.summary(), sep="\n")
    files = list(inspection.stats.files.items())
    if files:
        print()
        rows = [(name, size(length), f"{inspection.ranges[name]:,}") for name, length in files[:FILES_LISTED]]
        print_table(("file", "size", "ranges"), rows, "<>>")
    if len(files) > FILES_LISTED:
        print(f"and {counted(len(files) - FILES_LISTED, 'more segment')}")
    if inspection.tables:
        print()
        print_table(
            ("tenant", "table", "rows", "live", "dead", "extents (file @ offset + length)"),
            (row for table in inspection.tables[:top] for row in _table_rows(table, inspection.tenant is not None)),
            "<<>>><",
        )
    if rest := inspection.tables[top:]:
        live = size(sum(table.live_bytes for table in rest))
        print(f"and {counted(len(rest), 'more table')} with {live} live; see --top, --tenant and --json")


def _table_rows(table: TableLayout, every_extent: bool) -> list[tuple[str, ...]]:
    extents = [f"{file} @ {offset:,} + {length:,}" for file, offset, length in table.extents] or ["in the log"]
    if len(extents) > 3 and not every_extent:
        extents[2:] = [f"and {len(extents) - 2} more"]
    figures = table.tenant, table.table, f"{table.rows:,}", size(table.live_bytes), size(table.dead_bytes)
    return [(*figures, extents[0]), *(("", "", "", "", "", extent) for extent in extents[1:])]
