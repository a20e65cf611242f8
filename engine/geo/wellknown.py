"""GeoJSON geometries as well-known text (WKT) and well-known binary (WKB), and back. Points need no shapely."""

import re
import struct
from functools import cache
from types import ModuleType
from typing import Any

from keyrange.errors import InvalidInputError
from keyrange.extras import require
from keyrange.geo.geojson import Geometry, components
from keyrange.geo.systems import require_degrees
from keyrange.host.forks import Unforkable

# PostGIS names the coordinate system before the geometry, and so does linked data in its own way.
WKT = re.compile(
    r"(?P<system>SRID=\d+;|<[^>\s]+>)?\s*+"
    r"(?P<kind>(?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)\s*+Z?M?\s*+(?P<body>\(|EMPTY$)",
    re.IGNORECASE,
)
NUMBER = r"([-+−]?(?:\d+(?:\.\d+)?|\.\d+)(?:E[-+]?\d+)?)"
WKT_POINT = re.compile(rf"POINT\s*+Z?\s*+\(\s*{NUMBER}\s+{NUMBER}(?:\s+{NUMBER})?\s*\)", re.IGNORECASE)
# Little-endian, the type Point, and then its two numbers.
WKB_POINT_START, WKB_POINT = b"\1\1\0\0\0", struct.Struct("<5sdd")


@cache
def _shapely() -> ModuleType:
    require("shapely", "shapes")
    with Unforkable():
        import shapely
    return shapely


def _read_by_shapely(form: str, data: str | bytes) -> Geometry:
    shapely = _shapely()
    try:
        shape = shapely.from_wkt(data) if form == "text" else shapely.from_wkb(data)
        require_degrees(int(shapely.get_srid(shape)))
        return dict(shape.__geo_interface__)
    except (shapely.errors.ShapelyError, NotImplementedError, IndexError, RecursionError) as error:
        raise InvalidInputError(f"the well-known {form} is malformed: {error}") from None


def from_wkt(text: str) -> Geometry | None:
    """None if the text does not start as WKT does. The result may be empty, and its numbers have not been checked."""
    if (start := WKT.match(text)) is None:
        return None
    require_degrees((start["system"] or "").strip("<>;"))
    if start["body"] != "(":
        return {"type": "GeometryCollection", "geometries": []}
    if point := WKT_POINT.fullmatch(text, start.start("kind")):
        geometry = {"type": "Point", "coordinates": [float(each.replace("−", "-")) for each in point.groups() if each]}
    else:
        geometry = _read_by_shapely("text", text[start.start("kind") :])
    # Linked data keeps to the order of the system that it names, and EPSG's have the latitude first.
    return _swapped(geometry) if text.startswith("<") and "EPSG" in start["system"].upper() else geometry


def _swapped(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: each if name == "type" else _swapped(each) for name, each in part.items()}
    return [part[1], part[0], *part[2:]] if part and isinstance(part[0], float) else list(map(_swapped, part))


def from_wkb(data: bytes) -> Geometry:
    """The result may be empty, and its numbers have not been checked."""
    if len(data) == WKB_POINT.size and data.startswith(WKB_POINT_START):
        return {"type": "Point", "coordinates": list(WKB_POINT.unpack(data)[1:])}
    return _read_by_shapely("binary", data)


def _listed(coordinates: list[Any]) -> str:
    if isinstance(coordinates[0], list):
        return f"({', '.join(map(_listed, coordinates))})"
    return " ".join(repr(number).removesuffix(".0") for number in coordinates)


def _spelled(geometry: Geometry, suffix: str) -> str:
    kind, coordinates = geometry["type"], geometry.get("coordinates", [])
    if kind == "GeometryCollection":
        body = f"({', '.join(_spelled(member, suffix) for member in geometry['geometries'])})"
    elif kind == "MultiPoint":
        body = _listed([[position] for position in coordinates])
    else:
        body = _listed([coordinates] if kind == "Point" else coordinates)
    return f"{kind.upper()}{suffix} {body}"


def to_wkt(geometry: Geometry) -> str | None:
    """None unless all positions have two numbers, or all three. It is not left to shapely, which rounds them."""
    sizes = {len(position) for _, lines in components(geometry) for line in lines for position in line}
    return _spelled(geometry, " Z" * (sizes == {3})) if sizes in ({2}, {3}) else None


def to_wkb(geometry: Geometry) -> bytes:
    if geometry["type"] == "Point" and len(geometry["coordinates"]) == 2:
        return WKB_POINT.pack(WKB_POINT_START, *geometry["coordinates"])
    if (text := to_wkt(geometry)) is None:
        raise InvalidInputError("Arrow and Parquet hold a shape only if all its positions have two numbers, or three")
    shapely = _shapely()
    return bytes(shapely.to_wkb(shapely.from_wkt(text), flavor="iso"))
