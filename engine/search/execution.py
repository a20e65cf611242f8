"""Running a query: each path of its plan offers ids to one sieve."""

from functools import partial
from operator import attrgetter
from typing import Any

from keyrange.records.definition import RECORDS
from keyrange.records.fields import TYPE_CODES
from keyrange.search.arguments import PageRequest, Statistics, Weights
from keyrange.search.contract import AccessPath
from keyrange.search.deadline import deadline_in, seconds_until
from keyrange.search.facets.counter import FacetCounter
from keyrange.search.planner import describe, plan
from keyrange.search.query import Query
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.criterion import Criterion
from keyrange.search.ranking.longkeys import LongKeys
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.summary import Found, Summary, facet_columns

UNLIMITED = 1 << 62
# The types that hits can be ordered by and whose values can be long.
LONG_TYPES = TYPE_CODES["text"], TYPE_CODES["bytes"]
# The sort keys of a search with `max_bytes` may take this many times that, and at least the second number of bytes.
KEY_ROOM_FACTOR, LEAST_KEY_ROOM = 4, 4 << 20


def statistics_of(query: Query) -> Statistics | None:
    for clause in query.clauses:
        if (statistics := clause.statistics()) is not None:
            return statistics
    return None


def rank(
    query: Query,
    weights: Weights | None,
    wanted: int | None,
    after: bytes | None,
    seconds: float | None,
    max_bytes: int | None = None,
) -> tuple[Sieve, Weights | None]:
    """A sieve with the best `wanted` matches, or all for None, and the weights that scored them.

    If `weights` are given, those are used.
    """
    reading, criteria, used = query.reading, [], None
    for clause in query.clauses:
        own = clause.weights(weights)
        criteria.append(clause.criterion(own))
        used = own or used
    if max_bytes is not None and (
        long := [number for number, type, _ in query.order if number >= 0 and type in LONG_TYPES]
    ):
        room = max(KEY_ROOM_FACTOR * max_bytes, LEAST_KEY_ROOM)
        criteria.append(LongKeys(long, reading.schema.fills, room, wanted or UNLIMITED))
    sieve = Sieve(
        reading.records.first(), reading.schema.fills, criteria, query.order, wanted or UNLIMITED, after, seconds
    )
    _run(query, sieve, wanted, after)
    return sieve, used


def find(query: Query, request: PageRequest) -> Found:
    columns, limit, after, weights, seconds, facets, total, max_bytes, _ = request
    schema = query.reading.schema
    decoder = schema.without_vectors if columns is None else schema.decoder(columns)
    deadline = None if seconds is None else deadline_in(seconds)
    if limit == 0 and (facets or total):
        summary = _summary(query, facets, deadline)
        return [], None, summary.total > 0, summary
    # One more than was asked for tells whether there is another page.
    sieve, weights = rank(query, weights, None if limit is None else limit + 1, after, seconds, max_bytes)
    hits, has_more = sieve.hits(decoder, limit), sieve.full
    if facets or (total and (has_more or after)):
        return hits, weights, has_more, _summary(query, facets, deadline)
    return hits, weights, has_more, Summary(len(hits), {}) if total else None


def _summary(query: Query, names: list[str] | None, deadline: float | None) -> Summary:
    if not names:
        return Summary(count(query, seconds_until(deadline)), {})
    reading = query.reading
    columns = facet_columns(reading.schema, names)
    counts = None if query.clauses else _tallies(query, [number for number, _ in columns], deadline)
    if counts is not None:
        return Summary(reading.count(), dict(zip(names, counts, strict=True)))
    # A transaction may take its writes back, so nothing that it sees is remembered.
    counter = FacetCounter(columns, reading.schema.fills, None if reading.scope.tracks_reads else reading.records)
    matches = count_by_testing(query, [counter], seconds_until(deadline))
    return Summary(matches, dict(zip(names, counter.counts(), strict=True)))


def _tallies(query: Query, numbers: list[int], deadline: float | None) -> list[dict[Any, int]] | None:
    """None unless indexes can count all these columns, since a scan for one of them counts the others on its way."""
    kinds = query.indexes.ordering
    if not kinds.keys() >= set(numbers):
        return None
    tallies = []
    for number in numbers:
        if (counts := kinds[number].tally(query.reading, number, deadline)) is None:
            return None
        tallies.append(counts)
    return tallies


def count(query: Query, seconds: float | None) -> int:
    if (known := _stored_count(query)) is None:
        return count_by_testing(query, [], seconds)
    query.reading.note_read(RECORDS)
    return known


def _stored_count(query: Query) -> int | None:
    if not query.clauses:
        return query.reading.count()
    return query.clauses[0].count() if len(query.clauses) == 1 else None


def explain(query: Query, wanted: int | None) -> dict[str, Any]:
    """The plan, and what a count of the same conditions would go by."""
    counted_by = plan(query, None, None)[0][0].driver if _stored_count(query) is None else "fences"
    return describe(plan(query, wanted, None)) | {"count": counted_by}


def count_by_testing(query: Query, observers: list[Criterion], seconds: float | None) -> int:
    """Counts matches by walking a plan. `observers` are criteria that pass every record, and see each match once."""
    reading, criteria = query.reading, [clause.criterion(None) for clause in query.clauses]
    sieve = Sieve(reading.records.first(), reading.schema.fills, criteria + observers, (), 0, None, seconds)
    _run(query, sieve, None, None)
    return sieve.matches


def _run(query: Query, sieve: Sieve, wanted: int | None, after: bytes | None) -> None:
    # A change of any record could change the answer, so a transaction counts them all as read.
    if query.reading.scope.tracks_reads:
        query.reading.note_read(RECORDS)
    for path, budget in plan(query, wanted, after):
        sieve.begin(budget, path.repeats, partial(_smallest_bitmap, query, path))
        path.walk(sieve)
        if sieve.end() and (path.complete or sieve.full):
            break


def _smallest_bitmap(query: Query, path: AccessPath) -> IdBitmap | None:
    return min(filter(None, (clause.bitmap(path) for clause in query.clauses)), key=attrgetter("count"), default=None)
