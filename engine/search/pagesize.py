"""Keeping a page within `max_bytes`: its hits are found without their columns, weighed, and only then decoded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from keyrange.errors import TimedOutError
from keyrange.host.patience import Patience, Retries
from keyrange.records.decoder import Decoder
from keyrange.records.fields import TYPE_CODES
from keyrange.records.reading import Reading
from keyrange.records.schema import Record, Schema, schema_caches
from keyrange.records.weighing import LEAST_RECORD_WEIGHT, Scale
from keyrange.search.arguments import PageRequest
from keyrange.search.deadline import check_in, deadline_in, seconds_until
from keyrange.search.summary import Found
from keyrange.search.values.where import filter_for

# Highlighting takes several objects for each word of a text, so searchable columns then weigh this many times as much.
HIGHLIGHT_FACTOR = 16
# With `max_bytes`, one column of one hit has at most this many highlights.
MAX_SPANS = 1000
# About how much weight is decoded in a second. A page of no more than the second number is decoded however late it
# is, since giving it up would save less than it wastes.
WEIGHT_PER_SECOND, LIGHT_PAGE = 50e6, 16_000
# Hits are weighed this many at first, and then twice as many each time, so that few past the page's end are.
FIRST_WEIGHED = 16


@schema_caches.cached
def _scale(schema: Schema, names: tuple[str, ...] | None, highlight: bool) -> Scale:
    chosen = schema.columns.values() if names is None else map(schema.column, names)
    columns = sorted(
        (number, column.name, TYPE_CODES[column.type], HIGHLIGHT_FACTOR if highlight and column.search else 1)
        for number, column in chosen
    )
    return Scale(columns, schema.fills)


@schema_caches.cached
def _decoder(schema: Schema, names: tuple[str, ...]) -> Decoder:
    """`Schema.decoder` checks the names each time, which takes longer than decoding a small page."""
    return schema.decoder(names)


def weights_in(reading: Reading, ids: Iterable[bytes], names: Sequence[str] | None, highlight: bool) -> list[int]:
    """The weight of these columns, or of all for None, in each record; 0 for one that is absent."""
    scale, records = _scale(reading.schema, None if names is None else tuple(names), highlight), reading.records
    return [scale.weigh(records, id) for id in ids]


def records_in(
    reading: Reading, ids: Iterable[bytes], names: Sequence[str], where: Mapping[str, Any] | None = None
) -> list[Record | None]:
    """These columns of each record; None for one that is absent, or does not pass `where`."""
    decoder, records = _decoder(reading.schema, tuple(names)), reading.records
    if where is None:
        return [decoder.fetch(records, id) for id in ids]
    accepts = filter_for(reading.schema, where).accepts
    return [decoder(stored) if stored and accepts(stored) else None for stored in map(records.get, ids)]


def find_within_size(
    find: Callable[[PageRequest], Found],
    weigh: Callable[[list[str], list[str]], list[int]],
    fetch: Callable[[list[str], list[str]], list[Record | None]],
    schema: Schema,
    request: PageRequest,
) -> Found:
    """`find` runs the search. `weigh` and `fetch` take ids and the names of columns, as the functions above do."""
    assert request.max_bytes is not None
    names = (schema.without_vectors if request.columns is None else schema.decoder(request.columns)).names
    most = request.max_bytes // LEAST_RECORD_WEIGHT + 1
    bare = request._replace(columns=(), limit=most if request.limit is None else min(request.limit, most))
    deadline, retries = deadline_in(request.timeout), None
    while True:
        hits, weights, more, summary = find(bare)
        ids = [hit.id for hit in hits]
        count, weight = _fitting(_weighed(ids, lambda some: weigh(some, names), deadline), request.max_bytes)
        left = seconds_until(deadline)
        if left is not None and weight > max(LIGHT_PAGE, left * WEIGHT_PER_SECOND):
            raise TimedOutError("the search's page is too large to be read within its timeout")
        for hit, record in zip(hits, fetch(ids[:count], names), strict=False):
            if record is None:
                break
            hit.record.update(record)
        else:
            return hits[:count], weights, more or count < len(hits), summary
        # A spread collection has no snapshot, and one of its hits has been deleted or changed since it was found.
        retries = retries or Retries(Patience(), "reading a page of hits")
        retries.count()
        check_in(left := seconds_until(deadline))
        bare = bare._replace(timeout=left)


def _weighed(ids: list[str], weigh: Callable[[list[str]], list[int]], deadline: float | None) -> Iterator[int]:
    start, stop = 0, FIRST_WEIGHED
    while start < len(ids):
        if start:
            check_in(seconds_until(deadline))
        yield from weigh(ids[start:stop])
        start, stop = stop, 2 * stop


def _fitting(weights: Iterable[int], max_bytes: int) -> tuple[int, int]:
    """How many of the first fit, and their weight. The very first always does, or paging could not get past it."""
    count = total = 0
    for weight in weights:
        if count and total + weight > max_bytes:
            break
        count, total = count + 1, total + weight
    return count, total
