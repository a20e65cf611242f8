"""Moving a search to the place that its text names, for the service and the command line.

Like them it uses the public interface only.
"""

from collections.abc import Mapping
from typing import Any

from keyrange import Collection, Column, Hit, Page, Point, parse_query


class _AsAsked:
    """A collection that is searched with a request's options, by which a half-typed name still finds its records."""

    def __init__(self, source: Collection, asked: Mapping[str, Any]) -> None:
        self.columns, self._source, self._asked = source.columns, source, asked

    def search(self, text: str, *, limit: int) -> Page:
        return self._source.search(text, limit=limit, prefix=self._asked["prefix"], typos=self._asked["typos"])


def with_named_place(
    asked: dict[str, Any], gazetteer: Collection, source: Collection
) -> tuple[dict[str, Any], Hit | None]:
    """The arguments of a search of `source` once its text is split into what and where, and the place, if any."""
    text, near, within = asked["text"], asked["near"], asked["within"]
    what, place = parse_query(
        text, gazetteer, near=within if near is None else near, collection=_AsAsked(source, asked)
    )
    if place is None:
        # If no word was taken out, the text stays as typed, since Chinese that is cut into words matches more.
        return asked if "".join(what.split()) == "".join(text.split()) else asked | {"text": what}, None
    columns = (column.name for column in gazetteer.columns if column.type in Column.GEO_TYPES)
    column = next((name for name in columns if place.record[name] is not None), None)
    if column is None:
        return asked, None
    position, moved = place.record[column], asked | {"text": what}
    # A viewport or a circle that misses the named place would leave nothing to find, so it gives way.
    if isinstance(position, Point):
        if within is not None and not gazetteer.count(near=position, radius_m=1, within=within, geo_column=column):
            moved["within"] = None
        return moved | {"near": position}, place
    if near is not None and asked["radius_m"] is not None:
        reached = gazetteer.search(near=near, radius_m=asked["radius_m"], geo_column=column, columns=[], limit=None)
        if all(hit.id != place.id for hit in reached):
            moved["radius_m"] = None
    return moved | {"within": position}, place
