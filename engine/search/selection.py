"""All the records that pass a `where`, in the order of their ids."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading
from keyrange.search.arguments import Conditions
from keyrange.search.execution import rank
from keyrange.search.planner import FullScan, plan
from keyrange.search.query import Query
from keyrange.search.values.where import filter_for

StoredRecords = Iterator[tuple[bytes, bytes]]


def matching_ids(reading: Reading, where: Mapping[str, Any]) -> list[bytes]:
    return rank(Query(reading, Conditions(where=where)), None, None, None, None)[0].ids()


def matching_rows(reading: Reading, where: Mapping[str, Any] | None, start: bytes = b"") -> StoredRecords:
    if where is None:
        return reading.scan(RECORDS, start)
    if not isinstance(plan(Query(reading, Conditions(where=where)), None, None)[0][0], FullScan):
        records = reading.records
        return ((id, records.get(id) or b"") for id in matching_ids(reading, where) if id >= start)
    accepts = filter_for(reading.schema, where).accepts
    return (row for row in reading.scan(RECORDS, start) if accepts(row[1]))


def still_matching(reading: Reading, where: Mapping[str, Any], ids: Iterable[bytes]) -> StoredRecords:
    """Those of `ids` that pass `where` in `reading`, with their records. Only these ids are noted as read."""
    accepts = filter_for(reading.schema, where).accepts
    for id in ids:
        if (stored := reading.get(RECORDS, id)) is not None and accepts(stored):
            yield id, stored
