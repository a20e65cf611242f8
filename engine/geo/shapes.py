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
        self.pieces: list[BaseGeometry] = []
        for kind, component in components(geometry):
            lines = [[(position[0], position[1]) for position in line] for line in component]
            self._lines += [array("d", (degrees for each in line for degrees in each)).tobytes() for line in lines]
            if len(set(lines[0])) == 1:
                self.pieces.append(shapely.Point(lines[0][0]))
            else:
                self.pieces += _pieces(
                    shapely.Polygon(lines[0], lines[1:]) if kind == "Polygon" else shapely.LineString(lines[0])
                )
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
