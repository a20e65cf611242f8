"""Geometry columns: WKB, or GeoArrow's nested lists, as a field's or a GeoParquet file's metadata says."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from keyrange.arrow.cells import extension_of
from keyrange.checks import column_error, misfit
from keyrange.errors import InvalidInputError
from keyrange.geo.geojson import READERS, Geometry
from keyrange.geo.systems import require_degrees
from keyrange.geo.wellknown import from_wkb, from_wkt

# GeoArrow's encodings as nested lists are named for the types of geometry.
NESTED = {kind.lower(): kind for kind in READERS}
WKB_FIELD = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": '{"crs": "OGC:CRS84"}'}

Decode = Callable[[Any], Geometry]


def _object_in(text: bytes | None) -> dict[str, Any]:
    try:
        found = json.loads(text or "{}")
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise InvalidInputError("the metadata of the geometries is no JSON object")
    return found


def geoparquet_metadata(schema: pa.Schema) -> dict[str, Any]:
    return _object_in((schema.metadata or {}).get(b"geo"))


def _described(field: pa.Field, schema: pa.Schema) -> dict[str, Any] | None:
    columns = geoparquet_metadata(schema).get("columns")
    if isinstance(columns, dict) and isinstance(described := columns.get(field.name), dict):
        return described
    family, _, encoding = extension_of(field).partition(".")
    if family != "geoarrow":
        return None
    if isinstance(field.type, pa.ExtensionType):
        metadata = field.type.__arrow_ext_serialize__()
    else:
        metadata = field.metadata.get(b"ARROW:extension:metadata")
    return _object_in(metadata) | {"encoding": encoding}


def _positions(nested: Any) -> Any:
    if isinstance(nested, dict):
        return [nested[axis] for axis in "xyz" if axis in nested]
    return list(map(_positions, nested)) if isinstance(nested, list) else nested


def _from_nested(kind: str, nested: Any) -> Geometry:
    return {"type": kind, "coordinates": _positions(nested)}


def from_well_known(cell: Any) -> Geometry:
    geometry = from_wkb(cell) if isinstance(cell, bytes) else from_wkt(cell) if isinstance(cell, str) else None
    if geometry is None:
        raise misfit(cell, "a geometry as WKB or WKT")
    return geometry


def decoder_of(field: pa.Field, schema: pa.Schema) -> Decode | None:
    """What turns the column's cells into GeoJSON, or None if it is not marked as geometries."""
    if (described := _described(field, schema)) is None:
        return None
    try:
        require_degrees(described.get("crs"))
    except InvalidInputError as error:
        raise column_error(field.name, error) from None
    encoding = str(described.get("encoding")).lower()
    if encoding in NESTED:
        return partial(_from_nested, NESTED[encoding])
    if encoding not in ("wkb", "wkt"):
        raise column_error(field.name, f"geometries cannot be read from the encoding {encoding!r:.40}; write WKB")
    return from_well_known
