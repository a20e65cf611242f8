"""The operations of a collection, each described once: what it does in one store, and how a spread one routes it.

A new method of Collection is a function here and a method in front.py. Spread collections, a cluster's clients and
its nodes all work from these descriptions.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Concatenate

from keyrange.checks import encode_id
from keyrange.collections.backend import Answer, Parameters, RecordCall, Routing, SearchCall, Where
from keyrange.collections.local import LocalBackend
from keyrange.errors import NotFoundError
from keyrange.geo.point import cell_name
from keyrange.indexing.bulk import batch_of
from keyrange.indexing.writing import Writing, require_version, version_of
from keyrange.records.definition import RECORDS
from keyrange.records.schema import Record
from keyrange.records.values import encode_ids
from keyrange.search import execution
from keyrange.search.arguments import Conditions, Statistics
from keyrange.search.deadline import deadline_in, sorted_in_time
from keyrange.search.fusion import sides
from keyrange.search.geo.kind import cell_counter
from keyrange.search.pagesize import records_in, weights_in
from keyrange.search.selection import matching_ids, still_matching
from keyrange.search.summary import summed_counts
from keyrange.search.tuning import FUSED
from keyrange.search.values.where import require_where

RECORD_CALLS: list[RecordCall[..., Any]] = []
SEARCH_CALLS: list[SearchCall[Any]] = []


def record_call(
    name: str, routing: Routing, *, writes: bool
) -> Callable[[Callable[Concatenate[LocalBackend, Parameters], Answer]], RecordCall[Parameters, Answer]]:
    def listed(function: Callable[Concatenate[LocalBackend, Parameters], Answer]) -> RecordCall[Parameters, Answer]:
        RECORD_CALLS.append(call := RecordCall(name, function, routing, writes))
        return call

    return listed


def search_call(
    name: str, combine: Callable[[Sequence[Answer], float | None], Answer], *, timed: bool = True
) -> Callable[[Callable[..., Answer]], SearchCall[Answer]]:
    def listed(function: Callable[..., Answer]) -> SearchCall[Answer]:
        SEARCH_CALLS.append(call := SearchCall(name, function, combine, timed))
        return call

    return listed


@record_call("get_records", Routing.IDS_IN_ORDER, writes=False)
def get_many(local: LocalBackend, ids: Iterable[str]) -> list[Record | None]:
    keys, reading = encode_ids(ids), local.read()
    return [None if (stored := reading.get(RECORDS, key)) is None else reading.schema.whole(stored) for key in keys]


@record_call("weigh_records", Routing.IDS_IN_ORDER, writes=False)
def weigh(local: LocalBackend, ids: Iterable[str], names: list[str] | None, highlight: bool) -> list[int]:
    keys, reading = encode_ids(ids), local.read()
    if reading.scope.tracks_reads:
        for key in keys:
            reading.note_read(RECORDS, key, key + b"\0")
    return weights_in(reading, keys, names, highlight)


@record_call("get_columns", Routing.IDS_IN_ORDER, writes=False)
def get_columns(local: LocalBackend, ids: Iterable[str], names: list[str], where: Where | None) -> list[Record | None]:
    return records_in(local.read(), encode_ids(ids), names, where)


@record_call("source_version", Routing.ONE_ID, writes=False)
def source_version(local: LocalBackend, id: str) -> int | None:
    return version_of(local.read(), encode_id(id))


@record_call("length", Routing.SUMMED, writes=False)
def length(local: LocalBackend) -> int:
    return local.read().count()


@record_call("put_record", Routing.ONE_ID, writes=True)
def put(local: LocalBackend, id: str, record: Mapping[str, Any], version: int | None) -> bool:
    key = encode_id(id)
    require_version(version)

    def store(writing: Writing) -> bool:
        stored = writing.schema.encode(record)
        if version is not None:
            return writing.apply_if_newer(key, stored, version)
        writing.apply({key: stored})
        return True

    return local.write(store)


@record_call("update_record", Routing.ONE_ID, writes=True)
def update(local: LocalBackend, id: str, changes: Mapping[str, Any]) -> None:
    key = encode_id(id)

    def change(writing: Writing) -> None:
        if not writing.update(key, changes):
            raise NotFoundError(f"collection {local.subject[1]!r} has no record {id!r}")

    local.write(change)


@record_call("delete_record", Routing.ONE_ID, writes=True)
def delete(local: LocalBackend, id: str, version: int | None) -> bool:
    key = encode_id(id)
    require_version(version)
    if version is None:
        return bool(local.write(lambda writing: writing.apply({key: None})))
    return local.write(lambda writing: writing.apply_if_newer(key, None, version))


@record_call("delete_records", Routing.IDS_SUMMED, writes=True)
def delete_many(local: LocalBackend, ids: Iterable[str]) -> int:
    batch = dict.fromkeys(encode_ids(ids))
    return local.write(lambda writing: writing.apply(batch))


@record_call("update_where", Routing.SUMMED, writes=True)
def update_where(local: LocalBackend, where: Where, changes: Mapping[str, Any]) -> int:
    local.read_to_write().schema.check_changes(changes)
    return _change_matches(local, where, changes)


@record_call("delete_where", Routing.SUMMED, writes=True)
def delete_where(local: LocalBackend, where: Where) -> int:
    return _change_matches(local, where, None)


def _change_matches(local: LocalBackend, where: Where, changes: Mapping[str, Any] | None) -> int:
    """Updates the matches, or deletes them if `changes` is None.

    The search is outside the transaction, or any write to the collection would make it start over.
    """
    require_where(where)
    ids = matching_ids(local.read(), where)

    def change(writing: Writing) -> int:
        rows, changed = still_matching(writing, where, ids), writing.schema.changed
        if changes is None:
            return writing.apply(dict.fromkeys(id for id, _ in rows))
        return writing.apply(batch_of(((id, changed(stored, changes)) for id, stored in rows), writing.scope.snapshot))

    return local.write(change)


def _summed_statistics(answers: Sequence[Statistics | None], deadline: float | None) -> Statistics | None:
    # While a change goes from part to part, they can differ in their terms. Each then scores by its own counts.
    if answers[0] is None or len({len(each or ()) for each in answers}) > 1:
        return None
    return [sum(column) for column in zip(*filter(None, answers), strict=True)]


@search_call("statistics", _summed_statistics)
def statistics(local: LocalBackend, conditions: Conditions, timeout: float | None) -> Statistics | None:
    return execution.statistics_of(local.query(conditions))


def _summed_matches(answers: Sequence[int], deadline: float | None) -> int:
    return sum(answers)


@search_call("count", _summed_matches)
def count(local: LocalBackend, conditions: Conditions, timeout: float | None) -> int:
    return execution.count(local.admitted(conditions), timeout)


def _summed_cells(answers: Sequence[dict[str, int]], deadline: float | None) -> dict[str, int]:
    return dict(sorted_in_time(summed_counts(answers, deadline).items(), deadline))


@search_call("count_cells", _summed_cells)
def count_cells(local: LocalBackend, conditions: Conditions, precision: int, timeout: float | None) -> dict[str, int]:
    deadline, query = deadline_in(timeout), local.admitted(conditions)
    counter = cell_counter(query.reading.schema, conditions.geo_column, precision)
    execution.count_by_testing(query, [counter], timeout)
    return {cell_name(cell, precision): found for cell, found in sorted_in_time(counter.counts.items(), deadline)}


def _all_plans(answers: Sequence[dict[str, Any]], deadline: float | None) -> dict[str, Any]:
    return answers[0] | {"shards": answers}


@search_call("explain", _all_plans, timed=False)
def explain(local: LocalBackend, conditions: Conditions, limit: int | None, timeout: None = None) -> dict[str, Any]:
    if conditions.rank is not None and (searches := sides(conditions)):
        plans = {name: execution.explain(local.query(side), FUSED + 1) for name, side in searches.items()}
        return {"driver": "fusion", **plans}
    return execution.explain(local.query(conditions), None if limit is None else limit + 1)
