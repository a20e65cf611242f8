"""Places as a kind of index: one for each point or shape column, and a search's `near`, `radius_m` and `within`."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any

from keyrange.checks import column_error, misfit
from keyrange.encoding.codec import unpack_value
from keyrange.errors import InvalidInputError
from keyrange.geo.box import Bounds, Box, halves
from keyrange.geo.geojson import as_geometry, as_point, bounds_of
from keyrange.geo.point import Point, covering_cells
from keyrange.host.forks import Unforkable
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, Weights
from keyrange.search.contract import NEAREST_FIRST, AccessPath, Clause, Index, IndexKind, only_column
from keyrange.search.geo.cells import estimate_cells, walk_cells
from keyrange.search.geo.entries import point_entries, stored_bytes
from keyrange.search.geo.place import CellCounter, Place
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.tuning import BOX_OVERESTIMATE, COVERED_COMPONENTS, FETCH_COST, MAX_BOXES

# In metres. It is beyond any distance on Earth, and keeps a huge integer from overflowing a double.
FARTHEST = 1e9


def _shape_entries(number: int, fills: bytes, id: bytes, stored: bytes) -> list[bytes]:
    """A shape's entries, for the few cells around each of its polygons, lines or points.

    Each is the cell's first geohash, its level, and the id.
    """
    shape = stored_bytes(number, fills, stored)
    boxes = [] if shape is None else bounds_of(unpack_value(shape), COVERED_COMPONENTS)
    return list({struct.pack(">QB", *cell) + id for box in boxes for cell in covering_cells(*box)})


class PointIndex(Index):
    kind = "point"
    _entries = staticmethod(point_entries)

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        super().__init__(plan, columns, fills, ready)
        self.entries = partial(self._entries, self.columns[0], fills)

    @classmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Every point or shape column has an index, whether or not it asks for one."""
        return (((number,), False) for number, column in columns.items() if column.type == cls.kind)


class ShapeIndex(PointIndex):
    kind, is_slow = "shape", True
    _entries = staticmethod(_shape_entries)


class GeoClause(Clause, AccessPath):
    """The place of a search, and the walk of the cells around it."""

    __slots__ = "_entries", "_index", "_place", "order", "ordered", "repeats"
    driver = "geo"

    def __init__(self, reading: Reading, index: Index, origin: Point | None, radius_m: Any, within: Any) -> None:
        self._index, self._entries = index, reading.layer(index.number).first()
        # A shape is filed under several cells.
        self.repeats = shapes = type(index) is ShapeIndex
        self.order = None if origin is None else NEAREST_FIRST
        if radius_m is not None and (origin is None or type(radius_m) not in (int, float) or not radius_m >= 0):
            _require_metres(radius_m, origin)
        radius = inf if radius_m is None else radius_m if radius_m < FARTHEST else FARTHEST
        if isinstance(within, str):
            within = Box.from_geohash(within)
        if not shapes and (within is None or type(within) is Box):
            boxes = () if within is None else halves(within)
            self._place = Place(index.columns[0], index.fills, False, origin, radius, boxes, None)
        else:
            self._place = Place(
                index.columns[0], index.fills, shapes, origin, radius, *_exactly(shapes, origin, within)
            )

    def criterion(self, weights: Weights | None) -> Place:
        return self._place

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        self.ordered = ranks
        return (self,)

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
        walk_cells(sieve, self._place, self._entries, self.ordered)


def _require_metres(radius_m: Any, origin: Point | None) -> None:
    if origin is None:
        raise InvalidInputError("radius_m needs near")
    if isinstance(radius_m, bool | str) or not hasattr(radius_m, "__float__") or not radius_m >= 0:
        raise misfit(radius_m, "0 or more metres as radius_m")


def _exactly(shapes: bool, origin: Point | None, within: Any) -> tuple[list[Bounds], Callable[..., object]]:
    """The boxes and the exact test of a Place, for when the column or `within` is a shape."""
    with Unforkable():
        from keyrange.geo.shapes import Shape, stored_shape  # It needs an extra.

    geometry = None if within is None else as_geometry(within)
    area = None if geometry is None else Shape(geometry).prepared()

    def distance_if_within(stored: bytes) -> float | None:
        shape = stored_shape(stored)
        if area is not None and not area.intersects(shape):
            return None
        return 0.0 if origin is None else shape.distance_m(origin)

    boxes = [] if geometry is None else bounds_of(geometry, MAX_BOXES)
    return boxes, distance_if_within if shapes or area is None else area.covers


class GeoKind(IndexKind):
    index_types = PointIndex, ShapeIndex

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
