"""Box, and geohash strings as boxes."""

import re
from dataclasses import dataclass
from typing import Any

import geohash

from keyrange.errors import InvalidInputError
from keyrange.geo.point import Point, coordinate

# South, west, north and east, with west <= east.
Bounds = tuple[float, float, float, float]

GEOHASH = re.compile("[0-9b-hjkmnp-z]{1,12}")


@dataclass(frozen=True, kw_only=True, slots=True, init=False)
class Box:
    """An area between two parallels and two meridians, edges included. `west > east` crosses the antimeridian."""

    south: float
    west: float
    north: float
    east: float

    def __init__(self, *, south: float, west: float, north: float, east: float) -> None:
        assign = object.__setattr__
        assign(self, "south", coordinate(south, "south", 90))
        assign(self, "west", coordinate(west, "west", 180))
        assign(self, "north", coordinate(north, "north", 90))
        assign(self, "east", coordinate(east, "east", 180))
        if self.south > self.north:
            raise InvalidInputError(f"south ({self.south}) is north of north ({self.north})")

    @classmethod
    def from_geohash(cls, cell: str) -> "Box":
        if not GEOHASH.fullmatch(cell.lower()):
            raise InvalidInputError(f"{cell[:40]!r} is not a geohash of 1 to 12 characters")
        edges = geohash.bbox(cell.lower())
        return cls(south=edges["s"], west=edges["w"], north=edges["n"], east=edges["e"])

    @property
    def center(self) -> Point:
        lon = (self.west + self.east) / 2
        if self.west > self.east:
            lon += 180 if lon <= 0 else -180
        return Point(lat=(self.south + self.north) / 2, lon=lon)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        polygons = [[[[w, s], [e, s], [e, n], [w, n], [w, s]]] for s, w, n, e in halves(self)]
        if len(polygons) == 1:
            return {"type": "Polygon", "coordinates": polygons[0]}
        return {"type": "MultiPolygon", "coordinates": polygons}


def halves(box: Box) -> list[Bounds]:
    """The box as one Bounds, or as two if it crosses the antimeridian."""
    if box.west <= box.east:
        return [(box.south, box.west, box.north, box.east)]
    return [(box.south, box.west, box.north, 180.0), (box.south, -180.0, box.north, box.east)]
