"""What a search asks for, checked against a schema."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from keyrange.checks import column_error, misfit
from keyrange.errors import InvalidInputError
from keyrange.geo.box import Bounds, Box, halves
from keyrange.geo.geojson import as_geometry, as_point, bounds_of
from keyrange.geo.point import Point
from keyrange.host.forks import Unforkable
from keyrange.records.columns import METRICS, ORDERED, Column, storer
from keyrange.records.fields import TYPE_CODES
from keyrange.records.indexes import Index
from keyrange.records.schema import Schema
from keyrange.records.values import store_text
from keyrange.search.geo.place import Place
from keyrange.search.text.tokens import query_terms
from keyrange.search.values.where import Where, compile_where
from keyrange.search.vectors.similarity import Similarity

MAX_TEXT, MAX_TERMS, MAX_BOXES, MAX_SORT_KEYS = 4096, 256, 8, 16

# A column's number or one of these, its type, and whether it descends. sieve.pxd has the same numbers.
SortKey = tuple[int, int, bool]
BY_DISTANCE, BY_SCORE, BY_ID = -1, -2, -3
SPECIAL_KEYS = {"$distance": BY_DISTANCE, "$score": BY_SCORE, "$id": BY_ID}
NEAREST_FIRST: SortKey = BY_DISTANCE, 0, False
BEST_FIRST: SortKey = BY_SCORE, 0, True


class Conditions(NamedTuple):
    """The arguments of a search as they were given."""

    text: str | None = None
    match: str = "all"
    near: Any = None
    radius_m: float | None = None
    within: Any = None
    vector: Any = None
    where: Mapping[str, Any] | None = None
    order_by: str | Sequence[str] | None = None
    geo_column: str | None = None
    vector_column: str | None = None


class Query:
    """`terms` is None without text to match, and empty for text that has no word."""

    __slots__ = "geo_index", "match_all", "order", "origin", "place", "similarity", "terms", "where"

    def __init__(self, schema: Schema, conditions: Conditions) -> None:
        text, match, near, radius_m, within, vector, where, order_by, geo_column, vector_column = conditions
        if match != "all" and match != "any":
            raise InvalidInputError(f"match must be 'all' or 'any', not {match!r:.40}")
        self.match_all = match == "all"
        self.terms = None if text is None else _terms(schema, text)
        self.origin = None if near is None else as_point(near)
        self.place: Place | None = None
        self.geo_index: Index | None = None
        if near is not None or within is not None or radius_m is not None:
            number, column = only_column(schema, schema.geo_columns, geo_column, "geo")
            self.place, self.geo_index = _place(number, column, self.origin, radius_m, within), schema.index_of[number]
        self.similarity = None if vector is None else _similarity(schema, vector, vector_column)
        self.where: Where | None = None if where is None else compile_where(schema, where)
        self.order: Sequence[SortKey]
        if order_by is not None:
            self.order = self._sort_keys(schema, order_by)
        elif near is not None and vector is None:
            self.order = (NEAREST_FIRST,)
        else:
            self.order = () if vector is None and self.terms is None else (BEST_FIRST,)

    @property
    def is_only_a_box(self) -> bool:
        """Then a point's index entry tells whether it matches, and where it ranks."""
        others = self.where or self.order or self.origin or self.similarity or self.terms is not None
        return not others and self.place is not None and self.place.is_boxes

    def _sort_keys(self, schema: Schema, order_by: Any) -> list[SortKey]:
        names = [order_by] if isinstance(order_by, str) else order_by
        if not isinstance(names, list | tuple) or len(names) > MAX_SORT_KEYS:
            raise InvalidInputError(f"order_by must be a list of at most {MAX_SORT_KEYS} names")
        keys = []
        for signed in map(store_text, names):
            name, descending = signed.removeprefix("-"), signed.startswith("-")
            if name == "$distance" and self.origin is None:
                raise InvalidInputError("ordering by $distance needs near")
            if name == "$score" and self.terms is None and self.similarity is None:
                raise InvalidInputError("ordering by $score needs text or a vector")
            if name in SPECIAL_KEYS:
                keys.append((SPECIAL_KEYS[name], 0, descending))
                continue
            number, column = schema.column(name)
            if column.type not in ORDERED:
                raise column_error(name, f"values of type {column.type} have no order")
            keys.append((number, TYPE_CODES[column.type], descending))
        # Ties go by id anyway.
        return keys[:-1] if keys[-1:] == [(BY_ID, 0, False)] else keys


def _terms(schema: Schema, text: str) -> list[bytes] | None:
    if not isinstance(text, str):
        raise TypeError(f"text must be str, not {type(text).__name__}")
    if len(text) > MAX_TEXT:
        raise InvalidInputError(f"the text of a search is limited to {MAX_TEXT} characters")
    if not text or text.isspace():
        return None
    if schema.text_index is None:
        raise InvalidInputError("this collection has no column with search=True to look for text in")
    terms = query_terms(store_text(text).encode())
    if len(terms) > MAX_TERMS:
        raise InvalidInputError(f"the text of a search is limited to {MAX_TERMS} different words")
    return terms


def only_column(schema: Schema, candidates: list[str], named: str | None, kind: str) -> tuple[int, Column]:
    if named is None and len(candidates) == 1:
        return schema.columns[candidates[0]]
    if named is None:
        problem = f"several {kind} columns; name one with {kind}_column" if candidates else f"no {kind} column"
        raise InvalidInputError(f"this collection has {problem}")
    found = schema.column(named)
    if named not in candidates:
        raise column_error(named, f"it is no {kind} column")
    return found


def _similarity(schema: Schema, vector: Any, named: str | None) -> Similarity:
    number, column = only_column(schema, schema.vector_columns, named, "vector")
    try:
        return Similarity(number, METRICS.index(column.metric or "cosine"), storer(column)(vector))
    except InvalidInputError as error:
        raise column_error(column.name, error) from None


def _place(number: int, column: Column, origin: Point | None, radius_m: Any, within: Any) -> Place:
    if radius_m is not None:
        if origin is None:
            raise InvalidInputError("radius_m needs near")
        if isinstance(radius_m, bool | str) or not hasattr(radius_m, "__float__") or not radius_m >= 0:
            raise misfit(radius_m, "0 or more metres as radius_m")
    radius, shapes = inf if radius_m is None else min(radius_m, 1e9), column.type == "shape"
    if isinstance(within, str):
        within = Box.from_geohash(within)
    if not shapes and (within is None or type(within) is Box):
        return Place(number, False, origin, radius, () if within is None else halves(within), None)

    with Unforkable():
        from keyrange.geo.shapes import Shape, stored_shape  # It needs an extra.

    geometry = None if within is None else as_geometry(within)
    area = None if geometry is None else Shape(geometry).prepared()
    boxes: list[Bounds] = [] if geometry is None else bounds_of(geometry, MAX_BOXES)

    def distance_if_within(stored: bytes) -> float | None:
        shape = stored_shape(stored)
        if area is not None and not area.intersects(shape):
            return None
        return 0.0 if origin is None else shape.distance_m(origin)

    exact: Callable[..., object] = distance_if_within if shapes or area is None else area.covers
    return Place(number, shapes, origin, radius, boxes, exact)
