"""Finding the key of a JSON object that holds the records: a list of objects, or an object of them by their ids."""

from typing import NamedTuple

from keyrange import InvalidInputError
from keyrange.importing.places import GEOJSON_TYPES
from keyrange.importing.readers.events import JsonEvents

# The document itself, among paths such as "result.stores".
WHOLE = "."
FEATURES = "features"
MOST_DEPTH, MOST_KEPT = 4, 20


class Holders(NamedTuple):
    """What one object has. `lone` are objects of only one object, which wrap something more often than they list it."""

    keys: set[str]
    paths: list[str]
    lone: list[str]
    is_single_record: bool = False


def path_to(path: str, key: str) -> str:
    return key if path == WHOLE else f"{path}.{key}"


def holders_in(events: JsonEvents, path: str = WHOLE, depth: int = 0) -> Holders:
    """For the object that has just started. At a FeatureCollection's features it stops, with the rest unread."""
    keys: set[str] = set()
    first_keys: set[str] | None = None
    paths, lone = [], []
    members = objects = alike = 0
    is_single = has_records = False
    for key in events.keys():  # noqa: SIM118
        kind, value = event = events.next()
        members += kind != "null"
        if len(keys) < MOST_KEPT * MOST_KEPT:
            keys.add(key)
        if kind == "start_array" and (depth, key) == (0, FEATURES):
            return Holders(keys, [FEATURES], [])
        if kind == "start_array":
            has_objects = False
            for item in events.items():
                has_objects |= item[0] == "start_map"
                events.skip(item)
            paths += [path_to(path, key)] * has_objects
        elif kind == "start_map" and depth < MOST_DEPTH:
            inner = holders_in(events, path_to(path, key), depth + 1)
            first_keys = first_keys or inner.keys
            # An object that itself lists records by their ids is none, though its neighbours may have the same ids.
            has_records |= inner.paths == [path_to(path, key)]
            objects, alike = objects + 1, alike + bool(inner.keys & first_keys)
            paths += inner.paths
            lone += inner.lone
        else:
            is_single |= key == "type" and str(value).strip().lower() in GEOJSON_TYPES
            events.skip(event)
        del paths[MOST_KEPT:], lone[MOST_KEPT:]
    if objects == members > 1 and 2 * alike > objects and not has_records:
        return Holders(keys, [path], [])
    return Holders(keys, paths, lone or [path] * (objects == members == 1), is_single)


def only_holder(holders: Holders) -> str:
    paths = holders.paths or holders.lone
    if not paths:
        raise InvalidInputError("there are no rows to import: the JSON has no list of objects, and is no feature")
    if len(paths) > 1:
        raise InvalidInputError(f"several keys hold records; give --records with one of {listed_paths(holders)}")
    return paths[0]


def listed_paths(holders: Holders) -> str:
    return f"{', '.join(map(repr, holders.paths or holders.lone or sorted(holders.keys))):.300}"
