"""Positions as publishers write them into a cell: two numbers, GeoJSON, WKT, WKB, or an object with named degrees."""

import json
import re
from decimal import Decimal
from typing import Any

from keyrange import InvalidInputError, Point
from keyrange.checks import misfit
from keyrange.geo.geojson import READERS, as_point
from keyrange.geo.systems import require_degrees
from keyrange.geo.tidying import without_empty_parts
from keyrange.geo.wellknown import from_wkb, from_wkt
from keyrange.importing import headings, spellings

MOST_DEPTH = 3
GEOJSON_TYPES = {kind.lower(): kind for kind in (*READERS, "GeometryCollection", "Feature")}
# It starts with the order of its bytes, and a point takes 21 of them.
HEX_WKB = re.compile(r"0[01](?:[0-9A-Fa-f]{2}){20,}")
# Some portals put the numbers in brackets after an address.
BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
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


def pair_in(cell: Any) -> tuple[Angle, Angle] | None:
    """Two numbers in the order in which they stand. "48,81" is one number, and no pair."""
    if isinstance(cell, str) and len(cell) < spellings.LONGEST:
        text = found[1].strip() if (found := BRACKETED.search(cell)) else cell.strip().removeprefix("geo:")
        if found is None and any(spellings.plain_digits(text, way) for way in spellings.DECIMALS):
            return None
        return next(filter(None, (pair_in(between.split(text)) for between in BETWEEN)), None)
    if isinstance(cell, list) and len(cell) == 2 and (first := _angle(cell[0])) and (second := _angle(cell[1])):
        return first, second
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


def _in_text(text: str, lat_first: bool | None, depth: int) -> Any:
    if text.startswith("{"):
        try:
            # A data frame writes a dict with Python's quotes.
            members = json.loads(text if '"' in text else text.replace("'", '"'))
        except (ValueError, RecursionError):
            raise misfit(text, "JSON") from None
        return text if (found := _in_object(members, lat_first, depth)) is members else found
    geometry = from_wkb(bytes.fromhex(text)) if HEX_WKB.fullmatch(text) else from_wkt(text)
    return text if geometry is None else without_empty_parts(geometry)


def _in_object(members: dict[Any, Any], lat_first: bool | None, depth: int) -> Any:
    kind = GEOJSON_TYPES.get(str(members.get("type")).strip().lower())
    if kind is not None and not members.keys().isdisjoint(("coordinates", "geometries", "geometry")):
        require_degrees(members.get("crs"))
        if kind == "Feature":
            return place_in(members.get("geometry"), None, depth + 1) if depth < MOST_DEPTH else members
        return without_empty_parts(members | {"type": kind})
    if members.keys() == {"lat", "lon"} and all(type(each) is float and each == each for each in members.values()):
        return as_point(members)
    names = tuple(name for name in members if isinstance(name, str) and len(name) < 100)
    for lat, lon, is_ambiguous in headings.named_pairs(names[:100]):
        if is_nothing(members[lat]) and is_nothing(members[lon]):
            return None
        if not is_ambiguous:
            return Point(lat=degrees(members[lat], "NS", 90), lon=degrees(members[lon], "EW", 180))
    for name in names if depth < MOST_DEPTH else ():
        inner = members[name]
        if isinstance(inner, dict) or (isinstance(inner, str | list) and headings.is_positional(name)):
            says = headings.says_lat_first(name)
            found = place_in(inner, lat_first if says is None else says, depth + 1)
            if found is not None and found is not inner:
                return found
    return members or None


def place_in(cell: Any, lat_first: bool | None, depth: int = 0) -> Any:
    """A Point or a geometry for a column to check, or None for an empty one. Any other cell is given back as it is.

    `lat_first` is for two numbers that do not tell their order. With None, they are refused.
    """
    if is_nothing(cell) or cell in ([], "[]"):
        return None
    if isinstance(cell, dict):
        return _in_object(cell, lat_first, depth)
    if isinstance(cell, bytes):
        return without_empty_parts(from_wkb(cell))
    if isinstance(cell, str) and (found := _in_text(cell, lat_first, depth)) is not cell:
        return found
    return cell if (pair := pair_in(cell)) is None else _point_of(cell, pair, lat_first)
