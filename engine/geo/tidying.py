"""Bringing a GeoJSON geometry from a file into the form that is stored, and a stored one into that of RFC 7946."""

from itertools import pairwise
from typing import Any

from keyrange.geo.geojson import MAX_GEOMETRY_DEPTH, READERS, Geometry, Line


def _has_numbers(coordinates: Any, depth: int = 0) -> bool:
    """An empty point is written with nulls in JSON, and with NaN in WKB. Whatever is malformed counts as a number."""
    if isinstance(coordinates, list | tuple) and depth < MAX_GEOMETRY_DEPTH:
        return any(_has_numbers(each, depth + 1) for each in coordinates)
    return coordinates is not None and coordinates == coordinates


def without_empty_parts(geometry: Geometry, depth: int = 0) -> Geometry | None:
    """None if nothing is left. What is no geometry is passed on, for its column to refuse."""
    kind, members, coordinates = geometry.get("type"), geometry.get("geometries"), geometry.get("coordinates", 0)
    if kind == "GeometryCollection" and isinstance(members, list) and depth < MAX_GEOMETRY_DEPTH:
        tidied = (without_empty_parts(each, depth + 1) if isinstance(each, dict) else each for each in members)
        members = [each for each in tidied if each is not None]
        return {"type": kind, "geometries": members} if members else None
    if not isinstance(kind, str) or kind not in READERS:
        return geometry or None
    if not _has_numbers(coordinates):
        return None
    if kind.startswith("Multi") and isinstance(coordinates, list | tuple):
        return {"type": kind, "coordinates": list(filter(_has_numbers, coordinates))}
    return geometry


def _wound_rings(rings: list[Line]) -> list[Line]:
    wound = []
    for index, ring in enumerate(rings):
        # Measured from the first position, or rounding would hide the area of a small ring far from the origin.
        x, y = ring[0][:2]
        area = sum((one[0] - x) * (other[1] - y) - (other[0] - x) * (one[1] - y) for one, other in pairwise(ring))
        wound.append(ring[::-1] if (area > 0 if index else area < 0) else ring)
    return wound


def wound(geometry: Geometry) -> Geometry:
    """With outlines anticlockwise and holes clockwise."""
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return {"type": kind, "geometries": list(map(wound, geometry["geometries"]))}
    if kind == "MultiPolygon":
        return {"type": kind, "coordinates": list(map(_wound_rings, geometry["coordinates"]))}
    return {"type": kind, "coordinates": _wound_rings(geometry["coordinates"])} if kind == "Polygon" else geometry
