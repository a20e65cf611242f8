"""Positions as publishers write them into a cell: two numbers, GeoJSON, WKT, WKB, or an object with named degrees."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from keyrange import InvalidInputError, Point
from keyrange.checks import misfit
from keyrange.geo.geojson import READERS, as_point
from keyrange.geo.systems import require_degrees_if_system
from keyrange.geo.tidying import without_empty_parts
from keyrange.geo.wellknown import WKT, from_wkb, from_wkt
from keyrange.importing import headings, spellings

MOST_DEPTH, MOST_KEYS = 3, 100
GEOJSON_TYPES = {kind.lower(): kind for kind in (*READERS, "GeometryCollection", "Feature")}
GEOJSON_CONTENTS = "coordinates", "geometries", "geometry"
# It starts with the order of its bytes, and a point takes 21 of them.
HEX_WKB = re.compile(r"0[01](?:[0-9A-Fa-f]{2}){20,}")
# Some portals put the numbers in brackets after an address, or a whole WKT point.
BRACKETED = re.compile(r"(POINT ?)?[(\[]([^()\[\]]*)[)\]]$")
LABEL = r"(lat(?:itude)?|lng|lon(?:g|gitude)?) ?[:=]"
LABELLED = re.compile(rf"{LABEL}(.+?)[\s,;/|]++{LABEL}(.+)", re.IGNORECASE)
BETWEEN = [re.compile(each) for each in (r"\s*[;|/]\s*", r",\s+", r"\s*,", r"\s+", r"(?<=[NSEW])\s+", r"\s+(?=[NSEW])")]

Angle = tuple[float, str]


def is_nothing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell or cell.lower() in spellings.NOTHING
    return cell is None or cell != cell


def _angle(cell: Any) -> Angle | None:
    if isinstance(cell, str):
        return spellings.angle(cell.strip())
    is_number = isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) and -1e300 < cell < 1e300
    return (float(cell), "") if is_number else None


def degrees(cell: Any, hemispheres: str, limit: int) -> float:
    """`hemispheres` is "NS" or "EW"."""
    found = _angle(cell)
    if found is None or found[1] not in hemispheres or not -limit <= found[0] <= limit:
        raise misfit("" if cell is None else cell, f"degrees from -{limit} to {limit}")
    return found[0]


def _labelled_pair(found: re.Match[str]) -> tuple[Angle, Angle] | None:
    angles = []
    for label, text in (found[1], found[2]), (found[3], found[4]):
        sides, angle = "NS" if label.lower().startswith("lat") else "EW", _angle(text)
        if angle is None or angle[1] not in sides:
            return None
        angles.append((angle[0], sides[0]))
    return angles[0], angles[1]


def _pair_in_text(cell: str) -> tuple[Angle, Angle] | None:
    if labelled := LABELLED.fullmatch(cell):
        return _labelled_pair(labelled)
    text = found[2].strip() if (found := BRACKETED.search(cell)) else cell.removeprefix("geo:")
    if found is None and any(spellings.plain_digits(text, way) for way in spellings.DECIMALS):
        return None
    pair = next(filter(None, (pair_in(between.split(text)) for between in BETWEEN)), None)
    return ((pair[0][0], "E"), (pair[1][0], "N")) if pair and found and found[1] else pair


def pair_in(cell: Any) -> tuple[Angle, Angle] | None:
    """Two numbers in the order in which they stand, each with a hemisphere if it is known which of the two it is.

    "48,81" is one number, and no pair.
    """
    if isinstance(cell, str) and len(cell) < spellings.LONGEST and not WKT.match(cell):
        return _pair_in_text(cell.strip())
    if isinstance(cell, dict) and cell.keys() == {"x", "y"}:
        cell = [cell["x"], cell["y"]]
    if isinstance(cell, list) and len(cell) == 2 and (one := _angle(cell[0])) and (other := _angle(cell[1])):
        return one, other
    return None


def _point_of(cell: Any, pair: tuple[Angle, Angle], lat_first: bool | None) -> Point:
    sides = pair[0][1], pair[1][1]
    if any(sides):
        lat_first = sides[0] in ("N", "S") or sides[1] in ("E", "W")
    elif lat_first is None:
        raise InvalidInputError(f"either number of {cell!r:.60} may be the latitude; give --latlon or --lonlat")
    (lat, north), (lon, east) = pair if lat_first else pair[::-1]
    if north not in "NS" or east not in "EW":
        raise misfit(cell, "a latitude and a longitude")
    return Point(lat=lat, lon=lon)


def _unpacked(cell: Any) -> Any:
    """The object that a text is, if it is one."""
    if not isinstance(cell, str) or not cell.startswith("{"):
        return cell
    try:
        # A data frame writes a dict with Python's quotes.
        return json.loads(cell if '"' in cell else cell.replace("'", '"'))
    except (ValueError, RecursionError):
        raise misfit(cell, "JSON") from None


def _in_object(members: dict[Any, Any]) -> Any:
    kind = GEOJSON_TYPES.get(str(members.get("type")).strip().lower())
    if kind is not None and not members.keys().isdisjoint(GEOJSON_CONTENTS):
        require_degrees_if_system(members.get("crs"))
        if kind == "Feature":
            return _in_object(geometry) if isinstance(geometry := members.get("geometry"), dict) else geometry
        return without_empty_parts(members | {"type": kind})
    if members.keys() == {"lat", "lon"} and all(type(each) is float and each == each for each in members.values()):
        return as_point(members)
    for lat, lon, is_ambiguous in headings.named_pairs(name for name in members if isinstance(name, str)):
        if is_nothing(members[lat]) and is_nothing(members[lon]):
            return None
        if not is_ambiguous:
            require_degrees_if_system(members.get("crs"))
            return Point(lat=degrees(members[lat], "NS", 90), lon=degrees(members[lon], "EW", 180))
    return members or None


def place_in(cell: Any, lat_first: bool | None) -> Any:
    """A Point or a geometry for a column to check, or None for an empty one. Any other cell is given back as it is.

    `lat_first` is for two numbers that do not tell their order. With None, they are refused.
    """
    if is_nothing(cell) or cell in ([], "[]"):
        return None
    if isinstance(members := _unpacked(cell), dict) and (found := _in_object(members)) is not members:
        return found
    if isinstance(cell, bytes) or (isinstance(cell, str) and HEX_WKB.fullmatch(cell)):
        return without_empty_parts(from_wkb(bytes.fromhex(cell) if isinstance(cell, str) else cell))
    if isinstance(cell, str) and (geometry := from_wkt(cell)) is not None:
        return without_empty_parts(geometry)
    return cell if (pair := pair_in(cell)) is None else _point_of(cell, pair, lat_first)


def cell_at(cell: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        cell = members.get(key) if isinstance(members := _unpacked(cell), dict) else None
    return cell


def paths_in(cell: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Where a position may be: the cell itself, or in an object that is none, the members that could be one."""
    yield path
    try:
        members = _unpacked(cell)
        is_open = isinstance(members, dict) and len(path) < MOST_DEPTH and _in_object(members) is members
    except InvalidInputError:
        return
    for key, inner in islice(members.items(), MOST_KEYS) if is_open else ():
        is_named = isinstance(key, str) and not headings.is_no_position(key)
        if is_named and (isinstance(inner, dict) or (isinstance(inner, str | list) and headings.is_positional(key))):
            yield from paths_in(inner, (*path, key))


def shown(point: Point) -> str:
    return f"{abs(point.lat):g} {'NS'[point.lat < 0]}, {abs(point.lon):g} {'EW'[point.lon < 0]}"
