"""Box, and geohash strings as boxes."""

import re
from dataclasses import dataclass
from math import remainder
from typing import Any

import geohash

from keyrange.errors import InvalidInputError
from keyrange.geo.point import Point, coordinate
from keyrange.limits import MAX_BOX_LONGITUDE

# South, west, north and east, with west <= east.
Bounds = tuple[float, float, float, float]

GEOHASH = re.compile("[0-9b-hjkmnp-z]{1,12}")
# An edge that is moved by whole turns is rounded to a hundredth of a millimetre, or 190.1 would miss -169.9.
DECIMALS = 10
# A box this wide is the whole world. Were it any nearer to 360, rounding could make its edges pass each other.
WHOLE_TURN = 360 - 1e-9


@dataclass(frozen=True, kw_only=True, slots=True, init=False)
class Box:
    """An area between two parallels and two meridians, edges included. `west > east` crosses the antimeridian.

    A map's viewport may run past ±180°, with `west < east`. It becomes the same area within ±180°.
    """

    south: float
    west: float
    north: float
    east: float

    def __init__(self, *, south: float, west: float, north: float, east: float) -> None:
        assign = object.__setattr__
        assign(self, "south", coordinate(south, "south", 90))
        assign(self, "west", coordinate(west, "west", MAX_BOX_LONGITUDE))
        assign(self, "north", coordinate(north, "north", 90))
        assign(self, "east", coordinate(east, "east", MAX_BOX_LONGITUDE))
        if self.south > self.north:
            raise InvalidInputError(f"south ({self.south}) is north of north ({self.north})")
        if not (-180.0 <= self.west <= 180.0 and -180.0 <= self.east <= 180.0):
            west, east = _wrapped(self.west, self.east)
            assign(self, "west", west)
            assign(self, "east", east)

    def __post_init__(self) -> None:
        """Pydantic sets the fields itself and then calls only this, so a viewport in a user's model is wrapped here."""
        if self.west < self.east and (self.west < -180 or self.east > 180):
            Box.__init__(self, south=self.south, west=self.west, north=self.north, east=self.east)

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


def _wrapped(west: float, east: float) -> tuple[float, float]:
    """The edges within ±180° of a box that has one or both beyond."""
    if west >= east:
        raise InvalidInputError(f"west ({west}) and east ({east}) must be from -180 to 180 degrees, unless west < east")
    if east - west >= WHOLE_TURN:
        return -180.0, 180.0
    west, east = (edge if abs(edge) <= 180 else round(remainder(edge, 360), DECIMALS) for edge in (west, east))
    # Places on the antimeridian are stored at 180 or at -180. A box that ends there crosses it, so as to hold both.
    return 180.0 if west == -180 else west, -180.0 if east == 180 else east


def halves(box: Box) -> list[Bounds]:
    """The box as one Bounds, or as two if it crosses the antimeridian."""
    if box.west <= box.east:
        return [(box.south, box.west, box.north, box.east)]
    return [(box.south, box.west, box.north, 180.0), (box.south, -180.0, box.north, box.east)]
