"""rank="fusion": one search by words and one by vector, whose ranks are fused (Cormack, Clarke and Büttcher, 2009).

A rank depends on all the other records, so this stands above the sieve, and for a spread collection above its parts.
"""

import struct
from collections.abc import Callable

from keyrange.errors import InvalidInputError
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.deadline import deadline_in, seconds_until
from keyrange.search.hit import Hit
from keyrange.search.summary import Found, facet_columns, summary_of
from keyrange.search.tuning import FUSED, FUSION_OFFSET

BY_SCORE = "-$score"
# No score is negative or reaches 1, so their bits order as they do.
SCORE_BITS, SCORE = struct.Struct(">Q"), struct.Struct(">d")


def sides(conditions: Conditions) -> dict[str, Conditions]:
    """The searches to fuse, by "text" and "vector". One that was not given is left out."""
    if conditions.rank != "fusion":
        raise InvalidInputError(f"rank must be 'fusion' or None, not {conditions.rank!r:.40}")
    if conditions.order_by not in (None, BY_SCORE, [BY_SCORE], (BY_SCORE,)):
        raise InvalidInputError("rank='fusion' orders the hits itself, so it takes no order_by")
    text, plain, found = conditions.text, conditions._replace(rank=None, order_by=BY_SCORE), {}
    if text is not None and not (isinstance(text, str) and not text.strip()):
        found["text"] = plain._replace(vector=None)
    if conditions.vector is not None:
        found["vector"] = plain._replace(text=None)
    return found


def find_fused(
    find: Callable[[Conditions, PageRequest], Found], schema: Schema, conditions: Conditions, request: PageRequest
) -> Found:
    """`find` runs a search without fusion."""
    if not (searches := sides(conditions)):
        return find(conditions._replace(rank=None), request)
    shown = list((schema.without_vectors if request.columns is None else schema.decoder(request.columns)).names)
    facets, deadline, weights = request.facets or [], deadline_in(request.timeout), None
    facet_columns(schema, facets)
    scores: dict[str, float] = {}
    hits: dict[str, Hit] = {}
    for side in searches.values():
        left = seconds_until(deadline)
        ranked, own_weights, _, _ = find(side, PageRequest([*shown, *facets], FUSED, None, request.weights, left))
        weights = weights or own_weights
        for rank, hit in enumerate(ranked, FUSION_OFFSET + 1):
            scores[hit.id], hits[hit.id] = scores.get(hit.id, 0.0) + 1 / rank, hit
    keyed = sorted((_descending(score) + id.encode(), id) for id, score in scores.items())
    keyed = [(key, id) for key, id in keyed if request.after is None or key > request.after]
    page = [
        Hit(id, {name: hits[id].record[name] for name in shown}, hits[id].distance_m, scores[id], key)
        for key, id in keyed[: request.limit]
    ]
    summary = summary_of([hit.record for hit in hits.values()], facets) if request.total or facets else None
    return page, weights, len(keyed) > len(page), summary


def _descending(score: float) -> bytes:
    return SCORE_BITS.pack(SCORE_BITS.unpack(SCORE.pack(1.0))[0] - SCORE_BITS.unpack(SCORE.pack(score))[0])
