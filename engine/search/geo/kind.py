"""Places as a kind of index: one for each point or shape column, and a search's `near`, `radius_m` and `within`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import inf
from types import ModuleType
from typing import Any

from keyrange.checks import column_error, misfit
from keyrange.encoding.codec import unpack_value
from keyrange.errors import InvalidInputError
from keyrange.geo.box import Box, halves
from keyrange.geo.geojson import as_geometry, as_point, bounds_of, components
from keyrange.geo.point import Point
from keyrange.host.forks import Unforkable
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import NEAREST_FIRST, AccessPath, Circle, Clause, Index, IndexKind, only_column
from keyrange.search.geo.cells import estimate_cells, walk_cells
from keyrange.search.geo.entries import point_entries, shape_entries, stored_bytes
from keyrange.search.geo.outlines import Outline
from keyrange.search.geo.place import CellCounter, Place
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.tuning import BOX_OVERESTIMATE, COVERED_COMPONENTS, FETCH_COST, MAX_BOXES

# In metres. It is beyond any distance on Earth, and keeps a huge integer from overflowing a double.
FARTHEST = 1e9


def _shape_entries(boxed: bool, number: int, fills: bytes, id: bytes, stored: bytes) -> list[bytes]:
    """A shape's entries, for the few cells around each of its polygons, lines or points."""
    shape = stored_bytes(number, fills, stored)
    return [] if shape is None else shape_entries(bounds_of(unpack_value(shape), COVERED_COMPONENTS), boxed, id)


class PointIndex(Index):
    kind = "point"
    _entries: Callable[[int, bytes, bytes, bytes], list[bytes]] = staticmethod(point_entries)

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.entries = partial(self._entries, self.columns[0], fills)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Every point column has an index, whether or not it asks for one."""
        return (((number,), False) for number, column in columns.items() if column.type == cls.kind)


class ShapeIndex(PointIndex):
    """As version 0.1.0 made it."""

    kind, is_slow = "shape", True
    _entries = staticmethod(partial(_shape_entries, False))

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        return iter(())


class BoxedShapeIndex(ShapeIndex):
    """With its bounding box in each entry, a shape is fetched only if that reaches the place."""

    kind, succeeds = "boxed shape", ShapeIndex.kind
    _entries = staticmethod(partial(_shape_entries, True))

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        return (((number,), False) for number, column in columns.items() if column.type == "shape")


class GeoClause(Clause, AccessPath):
    """The place of a search, and the walk of the cells around it."""

    __slots__ = "_entries", "_index", "_origin", "_place", "_radius", "order", "ordered", "repeats"
    driver = "geo"

    def __init__(self, reading: Reading, index: Index, origin: Point | None, radius_m: Any, within: Any) -> None:
        self._index, self._entries = index, reading.layer(index.number).first()
        # A shape is filed under several cells.
        self.repeats = shapes = type(index) is not PointIndex
        self.order = None if origin is None else NEAREST_FIRST
        if radius_m is not None and (origin is None or type(radius_m) not in (int, float) or not radius_m >= 0):
            _require_metres(radius_m, origin)
        radius = inf if radius_m is None else radius_m if radius_m < FARTHEST else FARTHEST
        self._origin, self._radius = origin, radius
        if isinstance(within, str):
            within = Box.from_geohash(within)
        if not shapes and (within is None or type(within) is Box):
            boxes = () if within is None else halves(within)
            self._place = Place(index.columns[0], index.fills, False, origin, radius, boxes, None)
        else:
            self._place = _exact_place(index, shapes, origin, radius, within)

    def criterion(self, weights: Weights | None) -> Place:
        return self._place

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        self.ordered = ranks
        return (self,)

    def circle(self) -> Circle | None:
        origin = self._origin
        if origin is None or self.repeats:
            return None
        return Circle(self._index.columns[0], origin.lat, origin.lon, self._radius, self.estimate)

    @property
    def columns(self) -> str:
        return self._index.label

    def estimate(self) -> int:
        return estimate_cells(self._place, self._entries)

    def cost(self, estimate: int, alone: bool) -> int:
        # With nothing but a box, a point's entry tells whether it matches, and few records are fetched.
        if alone and self.order is None and self._place.is_boxes:
            return estimate // BOX_OVERESTIMATE
        # This is the base class's cost. Every search by place comes here, and a call through super() would slow it.
        return estimate * FETCH_COST

    def walk(self, sieve: Sieve) -> None:
        walk_cells(sieve, self._place, self._entries, self.ordered, type(self._index) is BoxedShapeIndex)


def _require_metres(radius_m: Any, origin: Point | None) -> None:
    if origin is None:
        raise InvalidInputError("radius_m needs near")
    if isinstance(radius_m, bool | str) or not hasattr(radius_m, "__float__") or not radius_m >= 0:
        raise misfit(radius_m, "0 or more metres as radius_m")


@cache
def _shapes() -> ModuleType:
    with Unforkable():
        from keyrange.geo import shapes  # It needs an extra.

    return shapes


def _exact_place(index: Index, shapes: bool, origin: Point | None, radius: float, within: Any) -> Place:
    """For when the column or `within` is a shape."""
    geometry = None if within is None else as_geometry(within)
    test = _shapes().ExactTest(geometry, origin)
    boxes = [] if geometry is None else bounds_of(geometry, MAX_BOXES)
    place = Place(
        index.columns[0], index.fills, shapes, origin, radius, boxes, test.of_shape if shapes else test.of_point
    )
    if geometry is None:
        assert origin is not None
        place.set_spot(origin.lat, origin.lon)
    elif not shapes:
        place.outline = Outline(components(geometry), test.is_valid)
    elif origin is None and geometry["type"] == "Point":
        place.set_spot(geometry["coordinates"][1], geometry["coordinates"][0])
    return place


class GeoKind(IndexKind):
    index_types = PointIndex, ShapeIndex, BoxedShapeIndex

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        super().__init__(schema, indexes)
        self._only = indexes[0] if len(indexes) == 1 else None

    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        near, radius_m, within = conditions.near, conditions.radius_m, conditions.within
        if near is None and within is None and radius_m is None:
            return None
        origin = near if near is None or type(near) is Point else as_point(near)
        index = self._only if conditions.geo_column is None else None
        if index is None:
            index = self.indexes[only_column(self.schema, self.schema.geo_columns, conditions.geo_column, "geo")[0]]
        return GeoClause(reading, index, origin, radius_m, within)


def cell_counter(schema: Schema, named: str | None, precision: int) -> CellCounter:
    number, column = only_column(schema, schema.geo_columns, named, "geo")
    if column.type != "point":
        raise column_error(column.name, "only points can be counted by cell")
    return CellCounter(number, schema.fills, precision)
