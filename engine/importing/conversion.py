"""Turning a row's cells into the values of columns."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from keyrange import Column, InvalidInputError, Point
from keyrange.checks import column_error, misfit
from keyrange.geo.geojson import as_point
from keyrange.geo.wellknown import to_wkt
from keyrange.importing import spellings
from keyrange.importing.formats import Texts, Traits
from keyrange.importing.places import is_nothing, place_in, shown
from keyrange.jsonform import value_from_json
from keyrange.records.coercion import LARGEST_EXACT, as_json, digits_of, parse_json
from keyrange.records.columns import storer

TRUTHS = spellings.TRUTHS | {"1": True, "0": False}

Cells = dict[str, Any]


def as_text(cell: Any) -> Any:
    """A list or an object is given back as it is."""
    if isinstance(cell, int | float):
        return json.dumps(cell)
    if isinstance(cell, Decimal):
        return digits_of(cell)
    if isinstance(cell, datetime):
        return (cell.date() if cell.tzinfo is None and cell.time() == time() else cell).isoformat()
    return to_wkt(cell.__geo_interface__) if isinstance(cell, Point) else cell


def as_name(cell: Any) -> str | None:
    """A cell as an id or a tenant's name, or None if it cannot be one."""
    if type(cell) is str:
        return cell or None
    if isinstance(cell, int | float):
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) if cell == cell else None
    return text if isinstance(text := as_text(cell), str) else None


def with_floats(cell: Any) -> Any:
    """With every decimal in it rounded to a float, as JSON is usually read."""
    return as_json(cell, keeps_digits=False)


class Manner(NamedTuple):
    """How one column of a file writes its numbers, dates and pairs of degrees.

    Inside JSON, a decimal that no float holds becomes text if it `keeps_digits`, and is otherwise rounded.
    """

    decimal: str = "point"
    order: str = "dmy"
    zone: tzinfo = UTC
    lat_first: bool | None = None
    keeps_digits: bool = True


class CellReader:
    """How the file's column `source` fills `column`. Whatever is lost on the way goes into the notes."""

    def __init__(self, source: str, column: Column, manner: Manner, traits: Traits) -> None:
        self.source, self.column, self._manner, self._traits = source, column, manner, traits
        self._check = storer(column)
        self._convert: Callable[[Any], Any] = {
            "text": self._text,
            "int": self._int,
            "float": self._float,
            "bool": self._bool,
            "timestamp": self._timestamp,
            "bytes": lambda cell: value_from_json("bytes", cell),
            "tags": self._tags,
            "json": self._json,
            "point": self._place,
            "shape": self._place,
            "vector": self._vector,
        }[column.type]

    def value(self, cells: Cells) -> Any:
        if (cell := cells.get(self.source)) is None:
            return None
        try:
            if (value := self._convert(cell)) is not None:
                self._check(value)
        except InvalidInputError as error:
            raise column_error(self.source.lstrip("$"), error) from None
        except RecursionError:
            raise column_error(self.source.lstrip("$"), "the value is nested too deeply") from None
        return value

    def _note(self, topic: str, remark: str) -> None:
        self._traits.notes.add(f"{self.column.name} {remark}", (topic, self.source))

    def _unreadable(self, cell: Any, expected: str) -> None:
        if not is_nothing(cell):
            raise misfit(cell, expected)
        if cell != "":
            self._note("nothing", f"has {cell!r}, which is read as no value")

    def _text(self, cell: Any) -> Any:
        if type(cell) is str:
            return cell
        return as_text(cell) if cell == cell else self._unreadable(cell, "text")

    def _number(self, cell: Any, expected: str) -> Any:
        value = spellings.number(cell, self._manner.decimal) if type(cell) is str else cell
        return self._unreadable(cell, expected) if value is None or value != value else value

    def _int(self, cell: Any) -> Any:
        value = self._number(cell, "an integer")
        if type(value) is float and value.is_integer() and abs(value) < 1e15:
            return int(value)
        if type(value) is Decimal and not (-1e19 < value < 1e19 and value == int(value)):
            raise misfit(str(cell), "an integer of at most 64 bits")
        return int(value) if type(value) is Decimal else value

    def _float(self, cell: Any) -> Any:
        value = self._number(cell, "a number")
        if type(value) is Decimal or (type(value) is int and abs(value) > LARGEST_EXACT):
            self._note("rounded", f"is float, which rounds {cell!s:.60}; a text column would keep every digit")
        return value

    def _bool(self, cell: Any) -> Any:
        value = TRUTHS.get(cell.lower()) if type(cell) is str else cell
        if self._traits.has_number_cells and type(cell) is int and cell in (0, 1):
            return bool(cell)
        return self._unreadable(cell, "true or false") if value is None or value != value else value

    def _timestamp(self, cell: Any) -> Any:
        value = spellings.moment(cell, self._manner.order) if type(cell) is str else cell
        if not isinstance(value, datetime):
            return self._unreadable(cell, "a date")
        if type(cell) is str and len(cell) > 22 and spellings.NANOSECONDS.search(cell):
            self._note("rounded", f"is stored to the microsecond, which cuts {cell!r:.60} short")
        if value.tzinfo is not None:
            return value
        value = value.replace(tzinfo=(zone := self._manner.zone))
        if zone is not UTC and value.utcoffset() != value.replace(fold=1).utcoffset():
            self._note("fold", f"has {cell!s:.60}, when the clocks of {zone} change; the offset before that is taken")
        return value

    def _tags(self, cell: Any) -> Any:
        if is_nothing(cell):
            return self._unreadable(cell, "tags")
        if type(cell) is str and not cell.startswith("["):
            return [tag for part in re.split("[,;|]", cell) if (tag := part.strip())]
        return parse_json(cell) if type(cell) is str else cell

    def _vector(self, cell: Any) -> Any:
        return self._unreadable(cell, "a list") if is_nothing(cell) else parse_json(cell) if type(cell) is str else cell

    def _json(self, cell: Any) -> Any:
        is_spelled = type(cell) is str and self._traits.texts is not Texts.JSON
        if (is_spelled or type(cell) is float) and is_nothing(cell):
            return self._unreadable(cell, "JSON")
        value = parse_json(cell) if is_spelled else cell
        try:
            self._check(value)
        except InvalidInputError:
            exact, rounded = as_json(value), with_floats(value)
            if exact != rounded:
                fate = "are kept as text" if self._manner.keeps_digits else "are rounded"
                self._note("rounded", f"has numbers with more digits than a float holds, which {fate}")
            return exact if self._manner.keeps_digits else rounded
        return value

    def _place(self, cell: Any) -> Any:
        place = place_in(cell, self._manner.lat_first)
        if isinstance(place, str):
            center = as_point(place)
            self._note("geohash", f"is read as geohashes, so {cell!r:.40} is at {shown(center)}")
        elif place is None and not is_nothing(cell):
            self._note("empty", "has empty geometries, which are read as no value")
        elif self.column.type == "point" and isinstance(place, dict) and any(_beyond_two(place)):
            self._note("altitude", f"is a point, which has no altitude; --type '{self.column.name}=shape' keeps it")
        return place


def _beyond_two(geometry: dict[str, Any]) -> Sequence[Any]:
    return coordinates[2:] if isinstance(coordinates := geometry.get("coordinates"), list | tuple) else []
