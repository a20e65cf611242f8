"""Any key or msgpack value as JSON, with objects such as {"$bytes": "00ff"} for what JSON lacks."""

import json
import math
from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from keyrange.geo.point import Point

TAGS: dict[str, Callable[[Any], Any]] = {
    "$bytes": bytes.fromhex,
    "$uuid": UUID,
    "$datetime": datetime.fromisoformat,
    "$float": float,
    "$map": dict,
}
# What `from_tagged` raises for text that is no JSON, or has a tag with the wrong content.
MALFORMED = ValueError, TypeError, AttributeError, RecursionError


def to_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [to_json(each) for each in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value) and not (len(value) == 1 and value.keys() & TAGS):
            return {key: to_json(each) for key, each in value.items()}
        return {"$map": to_json(list(value.items()))}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, UUID):
        return {"$uuid": str(value)}
    if isinstance(value, datetime):
        return {"$datetime": value.isoformat()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    return {"lat": value.lat, "lon": value.lon} if isinstance(value, Point) else value


def _untag(fields: dict[str, Any]) -> Any:
    if len(fields) == 1 and (tag := next(iter(fields))) in TAGS:
        return TAGS[tag](fields[tag])
    return fields


def from_tagged(text: str) -> Any:
    return json.loads(text, object_hook=_untag)
