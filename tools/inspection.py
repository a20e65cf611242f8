"""What `engine inspect` reports, as data."""

from collections import Counter
from typing import Any

import keyrange
from keyrange.taggedjson import to_json
from keyrange.tools.leftovers import leftover_bytes
from keyrange.tools.terminal import counted, size
from keyrange.tools.totals import CollectionTotals, TenantTotals, Totals, collection_totals, count_tables, tenant_totals


class Inspection:
    """A store's survey with its sums. `tenants`, `collections` and `tables` come largest first."""

    def __init__(self, store: "keyrange.Store | keyrange.ShardedStore", tenant: str | None) -> None:
        self.path, self.tenant = store.path, tenant
        self.survey = survey = store.survey(tenant)
        self.generation = _generation(store)
        leftovers = leftover_bytes(store.path, survey)
        if tenant is not None:
            # The files also hold other tenants' ranges, which this survey does not list.
            leftovers = Counter({tenant: leftovers[tenant]} if tenant in leftovers else {})
        self.leftover_bytes = leftovers.total()
        self.tenants = tenant_totals(survey.tables, leftovers)
        self.collections = collection_totals(survey.tables)
        ranks = {each.tenant: rank for rank, each in enumerate(self.tenants)}
        self.tables = sorted(survey.tables, key=lambda each: (ranks[each.tenant], -each.live_bytes))
        self.total = Totals.of(survey.tables)
        self.ranges = Counter(extent.file for table in survey.tables for extent in table.extents)
        self.volumes = [file for file in survey.files if file.is_volume]
        self.segments = [file for file in survey.files if not file.is_volume]

    def summary(self) -> list[str]:
        survey, total = self.survey, self.total
        volumes, segments = (size(sum(file.size for file in files)) for files in (self.volumes, self.segments))
        tenants = sum(each.tables > 0 for each in self.tenants)
        lines = [
            f"{counted(tenants, 'tenant')}, {counted(count_tables(self.tables), 'table')}, "
            f"{counted(total.rows, 'row')}: {size(total.live_bytes)} live, {size(total.dead_bytes)} dead",
            f"{volumes} in {counted(len(self.volumes), 'volume')}, "
            f"{segments} in {counted(len(self.segments), 'segment')}",
            f"{size(survey.log_bytes)} in the log; compaction would win about {size(survey.reclaim_wins)}, "
            f"and write about {size(survey.reclaim_writes)} if done stepwise",
        ]
        if expired := sum(table.expired_rows for table in self.tables):
            lines.append(f"{counted(expired, 'expired row')} among the dead bytes")
        if history := sum(table.live_bytes for table in self.tables if table.role == "history"):
            lines.append(f"{size(history)} of history among the live bytes")
        if self.leftover_bytes:
            lines.append(f"{size(self.leftover_bytes)} left over from dropped tenants and tables, and from merges")
        return lines

    def as_json(self) -> dict[str, Any]:
        survey = self.survey
        return {
            "generation": self.generation,
            "files": [{**file._asdict(), "kind": "volume" if file.is_volume else "segment"} for file in survey.files],
            "log_bytes": survey.log_bytes,
            "rows": self.total.rows,
            "live_bytes": self.total.live_bytes,
            "dead_bytes": self.total.dead_bytes,
            "leftover_bytes": self.leftover_bytes,
            "reclaimable_bytes": survey.reclaim_wins,
            "reclaim_writes": survey.reclaim_writes,
            "problems": [problem._asdict() for problem in survey.problems],
            "tenants": list(map(_tenant_json, self.tenants)),
            "collections": list(map(_collection_json, self.collections)),
            "tables": list(map(_table_json, self.tables)),
        }


def _generation(store: "keyrange.Store | keyrange.ShardedStore") -> int | None:
    try:
        return store.stats().generation
    except keyrange.CorruptionError:
        # `stats` reads the tenants' jobs and analytics, so damage to those keeps it from answering.
        return None


def _table_json(table: keyrange.TableLayout) -> dict[str, Any]:
    return table._asdict() | {
        "extents": [extent._asdict() for extent in table.extents],
        "ttl": to_json(table.ttl),
        "compress": table.compress,
        "expired_rows": table.expired_rows,
        "role": table.role,
    }


def _tenant_json(totals: TenantTotals) -> dict[str, Any]:
    return {
        "tenant": totals.tenant,
        "tables": totals.tables,
        **totals.total._asdict(),
        "leftover_bytes": totals.leftover_bytes,
    }


def _collection_json(totals: CollectionTotals) -> dict[str, Any]:
    parts = {"records": totals.records, "indexes": totals.indexes, "total": totals.total}
    return {"tenant": totals.tenant, "collection": totals.collection} | {
        name: part._asdict() for name, part in parts.items()
    }
