"""Routes that search."""

import heapq
from collections.abc import Callable
from operator import itemgetter
from typing import Annotated, Any

from fastapi import Query

from keyrange import Box, Column, Hit, InvalidInputError, Page
from keyrange.jsonform import feature, from_json, measures_of, summary_to_json
from keyrange.namedplace import with_named_place
from keyrange.service.answers import CellCounts, MatchCount, SearchPage
from keyrange.service.bodies import Cells, CollectionName, Conditions, Nearby, Search
from keyrange.service.bounds import FACET_CHARACTERS, MAX_CELLS, MAX_FACET_VALUES
from keyrange.service.endpoints import Call, Endpoints, Need, Tier
from keyrange.service.replies import HttpReply, invalid, json_reply
from keyrange.service.sessions import Source

routes = Endpoints("search", "/collections/{collection}")

GEOJSON = "application/geo+json"
# Checks `within` ahead of the search, so that a refusal can name that field.
ANY_SHAPE = Column("within", "shape")


def _named(field: str, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except InvalidInputError as error:
        raise invalid(field, error) from None


def _asked(call: Call, source: Source, body: Conditions) -> tuple[dict[str, Any], Hit | None]:
    """The arguments of the search, and the place that its text names."""
    asked = {
        name: getattr(body, name)
        for name in ("text", "prefix", "typos", "rank", "radius_m", "vector", "geo_column", "vector_column", "exact")
    }
    if "match" in body.model_fields_set:
        asked["match"] = body.match
    asked["where"] = from_json(source.types, body.where)
    asked["near"] = body.near and body.near.point()
    if body.box is not None and body.within is not None:
        raise invalid("box", "give either box or within")
    if body.within is not None:
        _named("within", lambda: ANY_SHAPE.check(body.within))
    asked["within"] = body.within if body.box is None else body.box.box()
    if body.gazetteer is None or body.text is None:
        return asked, None
    gazetteer = call.source(body.gazetteer).handle
    if not gazetteer.published or not any(column.search for column in gazetteer.columns):
        raise invalid("gazetteer", "a gazetteer must be published, and have a column with search=True")
    if gazetteer.may_block:
        # Each look-up counts against the tenant's rate, and would count again if the call had to start anew.
        call.require_heavy_tier()
    placed: tuple[dict[str, Any], Hit | None] = _named(
        "text", lambda: with_named_place(asked, gazetteer, source.handle, call.page_bounds)
    )
    return placed


def _page(page: Page, format: str, geo_column: str | None, **more: Any) -> HttpReply:
    if format == "json":
        hits = [{"id": hit.id, "record": hit.record, **measures_of(hit)} for hit in page]
        return json_reply({"hits": hits, "cursor": page.cursor, **more})
    features = [feature(hit.id, hit.record, geo_column) | measures_of(hit) for hit in page]
    return json_reply({"type": "FeatureCollection", "features": features, "cursor": page.cursor, **more}, 200, GEOJSON)


@routes.add("GET /nearby", Need.SEARCH, SearchPage, tier=Tier.INLINE)
def nearby(call: Call, collection: CollectionName, query: Annotated[Nearby, Query()]) -> HttpReply:
    """The nearest records. The quickest of the searches."""
    source = call.source(collection)
    page = source.handle.search(
        query.text,
        prefix=query.prefix,
        typos=query.typos,
        near=query.point(),
        radius_m=query.radius_m,
        limit=query.limit,
        after=query.after,
        **call.page_bounds(),
    )
    return _page(page, query.format, source.geo_column)


@routes.add("POST /search", Need.SEARCH, SearchPage)
def search(call: Call, collection: CollectionName, body: Search) -> HttpReply:
    """By any mix of words, distance, box, polygon, vector and filter."""
    source = call.source(collection)
    asked, place = _asked(call, source, body)
    page = source.handle.search(
        **asked,
        order_by=body.order_by,
        columns=body.columns,
        limit=body.limit,
        after=body.after,
        facets=body.facets,
        total=body.total,
        highlight=body.highlight,
        analytics=body.analytics,
        **call.page_bounds(),
    )
    named = place and {"id": place.id, "record": place.record}
    summary = summary_to_json(page, MAX_FACET_VALUES, FACET_CHARACTERS)
    return _page(page, body.format, body.geo_column or source.geo_column, place=named, **summary)


@routes.add("POST /count", Need.SEARCH, MatchCount)
def count(call: Call, collection: CollectionName, body: Conditions) -> dict[str, Any]:
    source = call.source(collection)
    return {"count": source.handle.count(**_asked(call, source, body)[0], timeout=call.seconds_left())}


@routes.add("POST /cells", Need.SEARCH, CellCounts)
def count_cells(call: Call, collection: CollectionName, body: Cells) -> dict[str, Any]:
    """Counts by geohash cell, for a heat map: the fullest 5,000."""
    source = call.source(collection)
    counts = source.handle.count_cells(body.precision, **_asked(call, source, body)[0], timeout=call.seconds_left())
    fullest = heapq.nlargest(MAX_CELLS, counts.items(), key=itemgetter(1))
    cells = [{"geohash": cell, "count": count, "box": Box.from_geohash(cell)} for cell, count in fullest]
    return {"cells": cells, "total_cells": len(counts)}
