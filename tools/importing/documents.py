"""Reading JSON Lines and GeoJSON, a record at a time."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import ijson

from keyrange import InvalidInputError
from keyrange.tools.importing.formats import FEATURE_GEOMETRY, FEATURE_ID, Row

# Endings of the names of the coordinate systems that are taken for WGS 84 degrees.
DEGREES = "CRS84", "4326", "4258", "4269", "4490"
FEATURE_MEMBERS = {"type", "id", "bbox", "geometry", "properties"}


def _has_only_feature_members(document: dict[str, Any]) -> bool:
    return isinstance(document.get("properties"), dict) and document.keys() <= FEATURE_MEMBERS


def _row(number: int, document: Any) -> Row:
    if not isinstance(document, dict):
        return Row(number, {}, f"expected an object, not {document!r:.40}")
    if "geometry" not in document or not (document.get("type") == "Feature" or _has_only_feature_members(document)):
        return Row(number, document)
    properties = document.get("properties") or {}
    if not isinstance(properties, dict):
        return Row(number, {}, "a feature's properties must be an object")
    own = {FEATURE_ID: document["id"]} if "id" in document else {}
    return Row(number, own | properties | {FEATURE_GEOMETRY: document["geometry"]})


def json_lines(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield _row(number, json.loads(line.lstrip("\x1e")))
            except (ValueError, RecursionError) as error:
                yield Row(number, {}, f"this is not one JSON object ({getattr(error, 'msg', error)})")


class _Utf8:
    """A text file as a stream of UTF-8 bytes, which is all that ijson takes."""

    def __init__(self, text: TextIO) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()


def _in_degrees(events: Iterable[tuple[str, str, Any]]) -> Iterator[tuple[str, str, Any]]:
    """Passes the parser's events on, refusing coordinates that are not in degrees.

    It also makes a bare list of features or objects look like a FeatureCollection's.
    """
    for path, event, value in events:
        if path == "crs.properties.name" and not str(value).endswith(DEGREES):
            raise InvalidInputError(f"the coordinates are in {value}; convert them to WGS 84 degrees first")
        yield f"features.{path}" if path == "item" or path.startswith("item.") else path, event, value


def features(text: TextIO) -> Iterator[Row]:
    number = 0
    try:
        events = _in_degrees(ijson.parse(_Utf8(text), use_float=True))
        for number, document in enumerate(ijson.items(events, "features.item"), 1):
            yield _row(number, document)
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0]
        raise InvalidInputError(
            f"feature {number + 1}: this is not JSON ({cause}); for an object on each line, give --format jsonl"
        ) from None
