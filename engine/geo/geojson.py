"""Reading what users give as a point or a shape. Shapes are kept as GeoJSON geometries of plain floats."""

from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from typing import Any

from keyrange.errors import InvalidInputError
from keyrange.geo.box import Bounds, Box
from keyrange.geo.point import Point, coordinate

Geometry = dict[str, Any]
Line = list[list[float]]

# Degrees by which a position may pass the antimeridian or a pole, as published outlines do through rounding.
ROUNDING = 1e-9
MAX_GEOMETRY_DEPTH = 8


def as_point(value: Any) -> Point:
    if type(value) is Point:
        return value
    if isinstance(value, str):
        return Box.from_geohash(value).center
    if isinstance(value, Mapping) and value.keys() == {"lat", "lon"}:
        lon, lat = _position([value["lon"], value["lat"]])
        return Point(lat=lat, lon=lon)
    if isinstance(value, Mapping) and value.keys() == {"lat", "lng"}:
        return as_point({"lat": value["lat"], "lon": value["lng"]})
    if isinstance(value, Mapping) and value.keys() == {"lat", "lon", "lng"}:
        raise InvalidInputError("give either lon or lng, not both")
    if isinstance(value, Mapping) or hasattr(value, "__geo_interface__"):
        geometry = as_geometry(value)
        if geometry["type"] == "Point":
            return Point(lat=geometry["coordinates"][1], lon=geometry["coordinates"][0])
    # A pair of numbers is refused because half the world writes the longitude first.
    raise InvalidInputError(f"a point is Point(lat=..., lon=...), a geohash or a GeoJSON point, not {value!r:.60}")


def as_geometry(value: Any, depth: int = 0) -> Geometry:
    if isinstance(value, str):
        value = Box.from_geohash(value)
    value = getattr(value, "__geo_interface__", value)
    kind = value.get("type") if isinstance(value, Mapping) and depth < MAX_GEOMETRY_DEPTH else None
    if kind == "Feature":
        return as_geometry(value.get("geometry"), depth + 1)
    if kind == "GeometryCollection":
        return {"type": kind, "geometries": _many(lambda each: as_geometry(each, depth + 1))(value.get("geometries"))}
    if not isinstance(kind, str) or kind not in READERS:
        raise InvalidInputError(f"a shape is a GeoJSON geometry, a Box or a geohash, not {value!r:.60}")
    return {"type": kind, "coordinates": READERS[kind](value.get("coordinates"))}


def _position(position: Any) -> list[float]:
    # Nearly every position is two floats in range, and a polygon has many.
    if (type(position) is list or type(position) is tuple) and len(position) == 2:
        lon, lat = position
        if type(lon) is float and type(lat) is float and -180.0 <= lon <= 180.0 and -90.0 <= lat <= 90.0:
            return [lon, lat]
    if not isinstance(position, list | tuple) or not 2 <= len(position) <= 4:
        raise InvalidInputError(f"a GeoJSON position is [longitude, latitude], not {position!r:.60}")
    try:
        lon, lat = coordinate(position[0], "lon", 180 + ROUNDING), coordinate(position[1], "lat", 90 + ROUNDING)
        rest = [float(each) for each in position[2:]]
    except (TypeError, OverflowError, ValueError) as error:
        raise InvalidInputError(str(error)) from None
    if not all(map(isfinite, rest)):
        raise InvalidInputError("an altitude must be a finite number")
    return [max(-180.0, min(180.0, lon)), max(-90.0, min(90.0, lat)), *rest]


def _many(read: Callable[[Any], Any], least: int = 1) -> Callable[[Any], list[Any]]:
    def read_all(items: Any) -> list[Any]:
        if not isinstance(items, list | tuple) or len(items) < least:
            raise InvalidInputError(f"the shape needs a list of at least {least} where it has {items!r:.60}")
        return [read(item) for item in items]

    return read_all


def _ring(positions: Any) -> Line:
    ring: Line = _many(_position, 4)(positions)
    if ring[0][:2] != ring[-1][:2]:
        raise InvalidInputError("a polygon's ring must end where it starts")
    return ring


READERS: dict[str, Callable[[Any], Any]] = {
    "Point": _position,
    "MultiPoint": _many(_position),
    "LineString": _many(_position, 2),
    "MultiLineString": _many(_many(_position, 2)),
    "Polygon": _many(_ring),
    "MultiPolygon": _many(_many(_ring)),
}


def components(geometry: Geometry) -> Iterator[tuple[str, list[Line]]]:
    """Each Point, LineString or Polygon, with its lines."""
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from components(member)
        return
    for component in geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]:
        single = kind.removeprefix("Multi")
        yield single, [[component]] if single == "Point" else [component] if single == "LineString" else component


def bounds_of(geometry: Geometry, most: int) -> list[Bounds]:
    """A bounding box for each point, line or polygon of the geometry; or one for all, if it has more than `most`."""
    groups = [[position for line in component for position in line] for _, component in components(geometry)]
    if len(groups) > most:
        groups = [[position for group in groups for position in group]]
    bounds = []
    for group in groups:
        lons, lats = [position[0] for position in group], [position[1] for position in group]
        bounds.append((min(lats), min(lons), max(lats), max(lons)))
    return bounds
