"""Routes that search."""

import heapq
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from keyrange import Box, Collection, Column, Hit, InvalidInputError, NotFoundError, Page
from keyrange.errors import TimedOutError
from keyrange.jsonform import (
    feature,
    first_geo_column,
    from_json,
    measures_of,
    spelled_types,
    summary_to_json,
)
from keyrange.namedplace import with_named_place
from keyrange.service.bodies import Cells, Conditions, Nearby, Search
from keyrange.service.replies import invalid, reply
from keyrange.service.sessions import Caller, CollectionName, Session, session_of

router = APIRouter(prefix="/collections/{collection}", tags=["search"])

# The timeout of a request's search.
SECONDS = 10.0
# Handing a search to a thread costs more than most take, so a small one is first tried on the event loop.
INLINE_SECONDS, INLINE_HITS = 0.001, 50
MAX_CELLS, MAX_FACET_VALUES = 5000, 1000
# Checks `within` ahead of the search, so that a refusal can name that field.
ANY_SHAPE = Column("within", "shape")


def _named(field: str, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except InvalidInputError as error:
        raise invalid(field, error) from None


def _asked(caller: Session, source: Collection, body: Conditions) -> tuple[dict[str, Any], Hit | None]:
    """The arguments of the search, and the place that its text names."""
    asked = {
        name: getattr(body, name)
        for name in ("text", "prefix", "typos", "rank", "radius_m", "vector", "geo_column", "vector_column", "exact")
    }
    if "match" in body.model_fields_set:
        asked["match"] = body.match
    asked["where"] = from_json(spelled_types(source.columns), body.where)
    asked["near"] = body.near and body.near.point()
    if body.box is not None and body.within is not None:
        raise invalid("box", "give either box or within")
    if body.within is not None:
        _named("within", lambda: ANY_SHAPE.check(body.within))
    asked["within"] = body.within if body.box is None else body.box.box()
    if body.gazetteer is None or body.text is None:
        return asked, None
    gazetteer = caller.collection(body.gazetteer)
    if not gazetteer.published or not any(column.search for column in gazetteer.columns):
        raise invalid("gazetteer", "a gazetteer must be published, and have a column with search=True")
    placed: tuple[dict[str, Any], Hit | None] = _named("text", lambda: with_named_place(asked, gazetteer, source))
    return placed


def _page(page: Page, source: Collection, format: str, geo_column: str | None = None, **more: Any) -> Response:
    if format == "json":
        hits = [{"id": hit.id, "record": hit.record, **measures_of(hit)} for hit in page]
        return reply({"hits": hits, "cursor": page.cursor, **more})
    geo_column = geo_column or first_geo_column(source.columns)
    features = [feature(hit.id, hit.record, geo_column) | measures_of(hit) for hit in page]
    content = {"type": "FeatureCollection", "features": features, "cursor": page.cursor, **more}
    return reply(content, media_type="application/geo+json")


@router.post("/search")
def search(caller: Caller, collection: CollectionName, body: Search) -> Response:
    """By any mix of words, distance, box, polygon, vector and filter."""
    source = caller.collection(collection)
    asked, place = _asked(caller, source, body)
    page = source.search(
        **asked,
        order_by=body.order_by,
        columns=body.columns,
        limit=body.limit,
        after=body.after,
        facets=body.facets,
        total=body.total,
        highlight=body.highlight,
        timeout=SECONDS,
    )
    named = place and {"id": place.id, "record": place.record}
    return _page(page, source, body.format, body.geo_column, place=named, **summary_to_json(page, MAX_FACET_VALUES))


@router.post("/count")
def count(caller: Caller, collection: CollectionName, body: Conditions) -> Response:
    source = caller.collection(collection)
    return reply({"count": source.count(**_asked(caller, source, body)[0], timeout=SECONDS)})


@router.post("/cells")
def count_cells(caller: Caller, collection: CollectionName, body: Cells) -> Response:
    """Counts by geohash cell, for a heat map: the fullest 5,000."""
    source = caller.collection(collection)
    counts = source.count_cells(body.precision, **_asked(caller, source, body)[0], timeout=SECONDS)
    fullest = heapq.nlargest(MAX_CELLS, counts.items(), key=itemgetter(1))
    cells = [{"geohash": cell, "count": count, "box": Box.from_geohash(cell)} for cell, count in fullest]
    return reply({"cells": cells, "total_cells": len(counts)})


def _nearby(source: Collection, asked: Nearby, seconds: float) -> Response:
    near = asked.point()
    page = source.search(
        asked.text,
        prefix=asked.prefix,
        typos=asked.typos,
        near=near,
        radius_m=asked.radius_m,
        limit=asked.limit,
        after=asked.after,
        timeout=seconds,
    )
    return _page(page, source, asked.format)


def nearby_parameters() -> list[dict[str, Any]]:
    """The OpenAPI parameters of `nearby`, which FastAPI cannot work out for a BareRoute."""
    schema = Nearby.model_json_schema()
    collection = {"name": "collection", "in": "path", "required": True, "schema": {"type": "string"}}
    return [collection | {"example": "places"}] + [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]


class BareRoute(APIRoute):
    """Hands the request straight to its function: FastAPI's reading of parameters takes longer than a search."""

    def get_route_handler(self) -> Any:
        return self.endpoint


async def nearby(request: Request) -> Response:
    """The nearest records. The quickest of the searches."""
    caller, name = session_of(request), request.path_params["collection"]
    asked = Nearby.model_validate(dict(parse_qsl(request.scope["query_string"].decode(errors="replace"))))
    source = caller.known_collection(name)
    with suppress(TimedOutError, NotFoundError):
        if source is not None and asked.limit <= INLINE_HITS and not source.may_block:
            return _nearby(source, asked, INLINE_SECONDS)
    return await run_in_threadpool(lambda: _nearby(caller.collection(name), asked, SECONDS))
