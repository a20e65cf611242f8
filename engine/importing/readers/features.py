"""A JSON object as a row. A GeoJSON feature's cells are its id, its properties and its geometry."""

from typing import Any

from keyrange import InvalidInputError
from keyrange.geo.systems import require_degrees_if_system
from keyrange.importing.formats import FEATURE_GEOMETRY, FEATURE_ID, FileRow, Notes

FEATURE_MEMBERS = {"type", "id", "bbox", "geometry", "properties"}


def _is_feature(document: dict[str, Any]) -> bool:
    says_so = document.get("type") == "Feature"
    has_its_members = isinstance(document.get("properties"), dict) and document.keys() <= FEATURE_MEMBERS
    return (says_so or has_its_members) if "geometry" in document else says_so and has_its_members


def row_of(number: int, document: Any, notes: Notes) -> FileRow:
    if not isinstance(document, dict):
        return FileRow(number, {}, f"expected an object, not {document!r:.40}")
    if not _is_feature(document):
        return FileRow(number, document)
    properties, geometry = document.get("properties") or {}, document.get("geometry") or None
    if not isinstance(properties, dict):
        return FileRow(number, {}, "a feature's properties must be an object")
    try:
        require_degrees_if_system(document.get("crs") or (isinstance(geometry, dict) and geometry.get("crs")))
    except InvalidInputError as error:
        return FileRow(number, {}, str(error))
    if others := document.keys() - FEATURE_MEMBERS - {"crs"}:
        notes.add(
            f"members of a feature that are not among its properties, as {min(others)!r:.60}, were left out", "member"
        )
    own = {FEATURE_ID: document["id"]} if "id" in document else {}
    return FileRow(number, own | properties | {FEATURE_GEOMETRY: geometry})
