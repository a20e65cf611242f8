"""Finding the key of a JSON object that holds the records: a list of objects, or an object of them by their ids."""

from typing import NamedTuple

from keyrange import InvalidInputError
from keyrange.importing.options import listed_names
from keyrange.importing.places import GEOJSON_CONTENTS, GEOJSON_TYPES
from keyrange.importing.readers.events import JsonEvents

# The document itself, among paths such as "result.stores".
WHOLE = "."
FEATURES = "features"
# Of an object, only so many paths and keys are remembered, since it may have millions.
MOST_PATHS, MOST_KEYS = 20, 400
MOST_DEPTH, FEW = 4, 3
# The lists that an API sends beside its records, or in their place.
ASIDES = "errors", "warnings", "messages", "links", "included", "fields", "columns"


class Holders(NamedTuple):
    """What one object has. `lone` are objects of only one object, which wrap something more often than they list it."""

    keys: set[str]
    paths: list[str]
    lone: list[str]
    is_single_record: bool = False
    # Whether each of its objects has a column's values by row number, as a data frame is written.
    is_by_column: bool = False


def path_to(path: str, key: str) -> str:
    return key if path == WHOLE else f"{path}.{key}"


def holders_in(events: JsonEvents, path: str = WHOLE, depth: int = 0) -> Holders:
    """For the object that has just started. At a FeatureCollection's features it stops, with the rest unread."""
    keys: set[str] = set()
    first_keys: set[str] | None = None
    paths, lone = [], []
    members = objects = alike = 0
    is_geojson = has_records = False
    for key in events.keys():  # noqa: SIM118
        kind, value = event = events.next()
        members += kind != "null"
        if len(keys) < MOST_KEYS:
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
            objects += 1
            alike += 2 * len(inner.keys & first_keys) > min(len(inner.keys), len(first_keys))
            paths += inner.paths
            lone += inner.lone
        else:
            is_geojson |= key == "type" and str(value).strip().lower() in GEOJSON_TYPES
            events.skip(event)
        del paths[MOST_PATHS:], lone[MOST_PATHS:]
    if objects == members > 1 and 2 * alike > objects and not has_records:
        is_by_column = all(map(str.isdigit, first_keys or ()))
        # Two or three alike objects may as well be the request and the response around the records.
        return Holders(keys, [path, *paths] if objects <= FEW else [path], [], is_by_column=is_by_column)
    is_single = is_geojson and not keys.isdisjoint(GEOJSON_CONTENTS)
    return Holders(keys, paths, lone or [path] * (objects == members == 1), is_single)


def only_holder(holders: Holders) -> str:
    paths = holders.paths or holders.lone
    if not paths:
        raise InvalidInputError("there are no rows to import: the JSON has no list of objects, and is no feature")
    if len(paths) > 1:
        raise InvalidInputError(f"several keys hold records; give --records with one of {listed_paths(holders)}")
    if paths[0].rpartition(".")[2].lower() in ASIDES:
        raise InvalidInputError(
            f"only {paths[0]!r} is a list of objects; if those are the records, give it to --records"
        )
    if holders.is_by_column:
        raise InvalidInputError(
            "the JSON seems to have an object for each column; write a list of records, as pandas does with "
            "orient='records', or give --records . if each object is one"
        )
    return paths[0]


def listed_paths(holders: Holders) -> str:
    return listed_names(holders.paths or holders.lone or [WHOLE])
