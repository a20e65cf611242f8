"""Choosing which index drives a search.

An index that yields the order asked for can stop early, but how early depends on how the conditions go together, which
nothing here knows. So it gets a budget, and the source with the fewest candidates takes over if that runs out.
"""

from collections.abc import Sequence
from typing import Any

from keyrange.records.reading import Reading
from keyrange.search.query import BEST_FIRST, NEAREST_FIRST, Query
from keyrange.search.sources import Cells, Postings, Records, Source, Values, ValuesInOrder
from keyrange.search.values.intervals import ALL

# So few candidates are cheaper to test than to think about.
FEW = 32
# In steps of an index's walk: testing the next record, and fetching one by its id to test it.
SCAN_COST, FETCH_COST = 3, 15
# The cells around a box hold several times as many entries as a walk of the box reads.
BOX_OVERESTIMATE = 4

# Each source with its budget of steps, to be tried in turn.
Plan = list[tuple[Source, int | None]]


def plan(reading: Reading, query: Query, counts: Sequence[int] | None, wanted: int | None, after: bytes | None) -> Plan:
    """`counts` are the terms' numbers of records. `wanted` is None if every match is needed."""
    first = None if wanted is None or not query.order else query.order[0]
    sources: list[Source] = []
    if counts is not None and (text := reading.schema.text_index) is not None:
        sources.append(
            Postings(reading, first == BEST_FIRST and query.similarity is None, text, counts, query.match_all)
        )
    if query.place is not None and query.geo_index is not None:
        sources.append(Cells(reading, first == NEAREST_FIRST, query.geo_index, query.place))
    if query.where is not None:
        sources += [Values(reading, scans) for scans in query.where.ways]
    if len(sources) == 1 and sources[0].ordered:
        return [(sources[0], None)]

    scan = Records(reading, wanted is not None and not query.order)
    leader = scan if scan.ordered else next((source for source in sources if source.ordered), None)
    if first is not None and first[0] in reading.schema.index_of:
        leader = _in_order(reading, query, first[0], first[2], after)
    total = scan.estimate()
    cheapest: Source = scan
    cost, candidates = SCAN_COST * total, total
    for source in sources:
        if source is not leader:
            estimate = source.estimate()
            steps = estimate // BOX_OVERESTIMATE if query.is_only_a_box else estimate * FETCH_COST
            if steps < cost:
                cheapest, cost, candidates = source, steps, estimate
    if leader is None or leader is cheapest or wanted is None or cost <= FEW * FETCH_COST:
        return [(cheapest, None)]
    if cheapest is scan:
        return [(leader, None), (scan, None)] if not leader.complete else [(leader, None)]
    expected = wanted * total // candidates
    if leader is scan:
        cost //= SCAN_COST
        unpromising = expected > cost
    else:
        unpromising = expected > 4 * cost and leader.estimate() > cost
    if unpromising:
        return [(cheapest, None)]
    return [(leader, min(cost, max(16 * expected, cost // 4))), (cheapest, None)]


def _in_order(reading: Reading, query: Query, number: int, descending: bool, after: bytes | None) -> Source:
    index = reading.schema.index_of[number]
    ways = () if query.where is None else query.where.ways
    narrowed = next((scans[0][1] for scans in ways if len(scans) == 1 and scans[0][0] is index), None)
    complete = narrowed is not None or reading.schema.definition.current.columns[number].required
    return ValuesInOrder(reading, index, ALL if narrowed is None else narrowed, descending, complete, after)


def describe(steps: Plan) -> dict[str, Any]:
    (source, budget), *rest = steps
    return {
        "driver": source.kind,
        "columns": source.columns,
        "estimate": source.estimate(),
        "stops_early": source.ordered,
        "budget": budget,
        "fallback": describe(rest) if rest else None,
    }
