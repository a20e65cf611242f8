"""Moving a search to the place that its text names, for the service and the command line.

Like them it uses the public interface only.
"""

from collections.abc import Callable, Mapping
from typing import Any

from keyrange import Collection, Column, Hit, Page, Point, parse_query

Options = Callable[[], Mapping[str, Any]]


class _Probed:
    """A collection for `parse_query` to look things up in. Those searches are not the user's, so no report has them."""

    def __init__(self, source: Collection, options: Options) -> None:
        self.columns, self._source, self._options = source.columns, source, options

    def search(self, text: str | None, *, limit: int | None, **conditions: Any) -> Page:
        return self._source.search(text, limit=limit, analytics=False, **conditions, **self._options())


def with_named_place(
    asked: dict[str, Any], gazetteer: Collection, source: Collection, bounds: Options = dict
) -> tuple[dict[str, Any], Hit | None]:
    """The arguments of a search of `source` once its text is split into what and where, and the place, if any.

    `bounds` gives further arguments for each search that this takes, such as its `timeout`.
    """
    text, near, within = asked["text"], asked["near"], asked["within"]
    places = _Probed(gazetteer, bounds)
    # With the request's own options, a half-typed name still finds its records.
    records = _Probed(source, lambda: {"prefix": asked["prefix"], "typos": asked["typos"], **bounds()})
    what, place = parse_query(text, places, near=within if near is None else near, collection=records)
    if place is None:
        # If no word was taken out, the text stays as typed, since Chinese that is cut into words matches more.
        return asked if "".join(what.split()) == "".join(text.split()) else asked | {"text": what}, None
    columns = (column.name for column in places.columns if column.type in Column.GEO_TYPES)
    column = next((name for name in columns if place.record[name] is not None), None)
    if column is None:
        return asked, None
    position, moved = place.record[column], asked | {"text": what}
    # A viewport or a circle that misses the named place would leave nothing to find, so it gives way.
    if isinstance(position, Point):
        spot = {"near": position, "radius_m": 1, "within": within, "geo_column": column}
        if within is not None and not places.search(None, limit=1, columns=[], **spot):
            moved["within"] = None
        return moved | {"near": position}, place
    if near is not None and asked["radius_m"] is not None:
        reached = places.search(None, near=near, radius_m=asked["radius_m"], geo_column=column, columns=[], limit=None)
        if reached.cursor is None and all(hit.id != place.id for hit in reached):
            moved["radius_m"] = None
    return moved | {"within": position}, place
