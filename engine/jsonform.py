"""Records and filters as JSON, which has no timestamps, bytes or points: RFC 3339, base64 and {"lat", "lon"}.

The service and the command line share it. Like them it uses the public interface only.
"""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from math import inf
from typing import Any

from keyrange import Collection, Column, Hit, InvalidInputError, Page, Point
from keyrange.checks import column_error

# The column types that JSON holds as strings, each with what an error message says it should look like.
SPELLED = {"timestamp": "a time with a time zone, such as 2030-01-31T12:00:00Z", "bytes": "base64"}
MAX_JSON_DEPTH = 64


def value_to_json(value: Any) -> Any:
    """A column's value in a form that JSON can hold. It also serves as the `default` of `json.dumps`."""
    if type(value) is Point:
        return {"lat": value.lat, "lon": value.lon}
    if isinstance(value, datetime):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def record_to_json(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value_to_json(value) for name, value in record.items()}


def value_from_json(column_type: str, value: Any) -> Any:
    if column_type not in SPELLED or not isinstance(value, str):
        return value
    with suppress(ValueError):
        if column_type == "bytes":
            return base64.b64decode(value, validate=True)
        if (moment := datetime.fromisoformat(value)).tzinfo is not None:
            return moment
    raise InvalidInputError(f"expected {SPELLED[column_type]}, not {value!r:.60}")


def spelled_types(columns: list[Column]) -> dict[str, str]:
    """By name, the types of the columns whose values `from_json` must parse from strings."""
    return {column.name: column.type for column in columns if column.type in SPELLED}


def from_json(types: Mapping[str, str], fields: Any, depth: int = 0) -> Any:
    """Parses the timestamps and bytes in a record or a `where`. `types` comes from `spelled_types`.

    A malformed structure is left as it is, for the collection to refuse.
    """
    if not types or not isinstance(fields, dict) or depth > MAX_JSON_DEPTH:
        return fields
    read = dict(fields)
    for name, value in fields.items():
        if name in ("$or", "$and") and isinstance(value, list):
            read[name] = [from_json(types, each, depth + 1) for each in value]
        elif name == "$not":
            read[name] = from_json(types, value, depth + 1)
        elif name in types:
            try:
                read[name] = _operand(types[name], value)
            except InvalidInputError as error:
                raise column_error(name, error) from None
    return read


def _operand(column_type: str, value: Any) -> Any:
    def listed(item: Any) -> Any:
        if isinstance(item, list):
            return [value_from_json(column_type, each) for each in item]
        return value_from_json(column_type, item)

    return {op: listed(item) for op, item in value.items()} if isinstance(value, dict) else listed(value)


def described(collection: Collection) -> dict[str, Any]:
    return {
        "name": collection.name,
        "records": len(collection),
        "columns": list(map(asdict, collection.columns)),
        "indexes": collection.indexes,
        "published": collection.published,
        "synonyms": collection.synonyms,
    }


def measures_of(hit: Hit) -> dict[str, Any]:
    """What a search has found out about the hit. It has `highlights` only if they were asked for."""
    measures = {"distance_m": hit.distance_m, "score": hit.score}
    return measures if hit.highlights is None else measures | {"highlights": hit.highlights}


def summary_to_json(page: Page, most_values: int | None = None, characters: float = inf) -> dict[str, Any]:
    """Its `total` and `facets`, if it has them. A value that is no text is spelled as JSON, to serve as a key.

    A facet ends after `most_values`, or before the value that would take it past its share of the `characters`.
    """
    summary: dict[str, Any] = {} if page.total is None else {"total": page.total}
    if page.facets is not None:
        summary["facets"] = {
            name: dict(islice(_keyed(counts, characters / len(page.facets)), most_values))
            for name, counts in page.facets.items()
        }
    return summary


def _keyed(counts: Mapping[Any, int], characters: float) -> Iterator[tuple[str, int]]:
    for value, count in counts.items():
        key = _as_key(value)
        if (characters := characters - len(key)) < 0:
            return
        yield key, count


def _as_key(value: Any) -> str:
    return plain if isinstance(plain := value_to_json(value), str) else json.dumps(plain)


def first_geo_column(columns: list[Column]) -> str | None:
    return next((column.name for column in columns if column.type in Column.GEO_TYPES), None)


def feature(id: str, record: dict[str, Any], geo_column: str | None) -> dict[str, Any]:
    geometry = None if geo_column is None else record.get(geo_column)
    return {
        "type": "Feature",
        "id": id,
        "geometry": getattr(geometry, "__geo_interface__", geometry),
        "properties": {name: value_to_json(value) for name, value in record.items() if name != geo_column},
    }
