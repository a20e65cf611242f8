"""Exact geometry. Edges are straight in longitude and latitude, as GeoJSON has them."""

from array import array
from collections.abc import Iterator
from functools import lru_cache

from keyrange.encoding.codec import unpack_value
from keyrange.extras import require
from keyrange.geo.edges import distance_to_line
from keyrange.geo.geojson import Geometry, components
from keyrange.geo.point import Point

require("shapely", "shapes")

import shapely  # noqa: E402
from shapely.geometry.base import BaseGeometry  # noqa: E402


def _pieces(geometry: BaseGeometry) -> Iterator[BaseGeometry]:
    """Repairs the geometry and splits up GeometryCollections, which not every shapely predicate accepts."""
    if not geometry.is_valid:
        geometry = shapely.make_valid(geometry)
    if isinstance(geometry, shapely.GeometryCollection):
        for member in geometry.geoms:
            yield from _pieces(member)
    else:
        yield geometry


class Shape:
    """A geometry for exact tests. It starts unprepared, since threads must not share a prepared one of shapely's."""

    def __init__(self, geometry: Geometry) -> None:
        self._lines: list[bytes] = []
        self.was_repaired = False
        self.pieces: list[BaseGeometry] = []
        for kind, component in components(geometry):
            lines = [[(position[0], position[1]) for position in line] for line in component]
            self._lines += [array("d", (degrees for each in line for degrees in each)).tobytes() for line in lines]
            if len(set(lines[0])) == 1:
                self.pieces.append(shapely.Point(lines[0][0]))
            else:
                whole = shapely.Polygon(lines[0], lines[1:]) if kind == "Polygon" else shapely.LineString(lines[0])
                self.pieces += _pieces(whole)
                self.was_repaired |= not self.pieces or self.pieces[-1] is not whole
        self._bounds = [(piece.bounds, piece) for piece in self.pieces]

    def prepared(self) -> "Shape":
        """Speeds up repeated tests. Only for a shape that one query owns, never for one from `stored_shape`."""
        shapely.prepare(self.pieces)
        return self

    def covers(self, lat: float, lon: float) -> bool:
        return any(
            west <= lon <= east and south <= lat <= north and shapely.intersects_xy(piece, lon, lat)
            for (west, south, east, north), piece in self._bounds
        )

    def intersects(self, other: "Shape") -> bool:
        return any(shapely.intersects(piece, other.pieces).any() for piece in self.pieces)

    def distance_m(self, point: Point) -> float:
        """Metres from `point` to the nearest edge, or 0 if it is inside."""
        # Not `covers`, whose predicate prepares the geometry as a side effect.
        if shapely.intersects(self.pieces, shapely.Point(point.lon, point.lat)).any():
            return 0.0
        nearest = float("inf")
        for line in self._lines:
            nearest = distance_to_line(point.lat, point.lon, line, nearest)
        return nearest


def _unpacked(stored: bytes) -> Shape:
    return Shape(unpack_value(stored))


_remembered = lru_cache(maxsize=256)(_unpacked)
# A stored shape of more bytes than this is not cached.
REMEMBERED_SIZE = 256 << 10


def stored_shape(stored: bytes) -> Shape:
    return _remembered(stored) if len(stored) <= REMEMBERED_SIZE else _unpacked(stored)


class ExactTest:
    """One search's `within` and `near`. Most searches never call it, so it makes its Shape only once one does."""

    __slots__ = "_geometry", "_origin", "_shape"

    def __init__(self, geometry: Geometry | None, origin: Point | None) -> None:
        self._geometry, self._origin = geometry, origin
        self._shape: Shape | None = None

    def _area(self) -> Shape:
        if self._shape is None:
            assert self._geometry is not None
            self._shape = Shape(self._geometry).prepared()
        return self._shape

    def is_valid(self) -> bool:
        return not self._area().was_repaired

    def of_point(self, lat: float, lon: float) -> bool:
        return self._area().covers(lat, lon)

    def of_shape(self, stored: bytes) -> float | None:
        """Its distance, or None if it does not meet the geometry."""
        shape = stored_shape(stored)
        if self._geometry is not None and not self._area().intersects(shape):
            return None
        return 0.0 if self._origin is None else shape.distance_m(self._origin)
