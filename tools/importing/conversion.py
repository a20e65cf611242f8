"""Turning a row's cells into the values of columns."""

import json
import re
from datetime import tzinfo
from typing import Any, NamedTuple

from keyrange import Column, InvalidInputError, Point
from keyrange.checks import column_error, misfit
from keyrange.jsonform import value_from_json
from keyrange.tools.importing import spellings

EXPECTED = {"int": "an integer", "float": "a number", "bool": "true or false", "timestamp": "a date"}


def _is_nothing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.lower() in spellings.NOTHING))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise misfit(text, "JSON") from None


def as_name(cell: Any) -> str | None:
    """A cell as an id or a tenant's name, or None if it cannot be one."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell) if isinstance(cell, str | int | float) and cell != "" else None


class Field(NamedTuple):
    """How the file's column `source` fills `column`.

    `decimal`, `order` and `zone` say how to read numbers and dates.
    """

    source: str
    column: Column
    decimal: str
    order: str
    zone: tzinfo

    def value(self, cells: dict[str, Any], is_delimited: bool) -> Any:
        cell = cells.get(self.source)
        try:
            value = self._from_text(cell, is_delimited) if isinstance(cell, str) else cell
            if self.column.type == "int" and isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
                value = int(value)
            elif self.column.type == "text" and isinstance(value, int | float):
                value = json.dumps(value)
            self.column.check(value)
        except InvalidInputError as error:
            raise column_error(self.source.lstrip("$"), error) from None
        return value

    def _from_text(self, text: str, is_delimited: bool) -> Any:
        kind = self.column.type
        if kind == "text" or (kind == "json" and not is_delimited):
            return text
        if kind == "bytes":
            return value_from_json(kind, text)
        if _is_nothing(text):
            return None
        if kind in Column.GEO_TYPES:
            return _json(text) if text.startswith("{") else spellings.geometry(text) or text
        if kind == "tags" and not text.startswith("["):
            return [tag for part in re.split("[,;|]", text) if (tag := part.strip())]
        if kind not in EXPECTED:
            return _json(text)
        value: Any
        if kind == "timestamp":
            value = (time := spellings.moment(text, self.order)) and spellings.in_zone(time, self.zone)
        elif kind == "bool":
            value = (spellings.TRUTHS | {"1": True, "0": False}).get(text.lower())
        else:
            value = spellings.number(text, self.decimal)
        if value is None:
            raise misfit(text, EXPECTED[kind])
        return value


class Position(NamedTuple):
    """Two columns of the file that make one point."""

    lat: str
    lon: str
    column: Column

    @property
    def source(self) -> str:
        return f"{self.lat}, {self.lon}"

    def value(self, cells: dict[str, Any], is_delimited: bool) -> Point | None:
        if _is_nothing(cells.get(self.lat)) and _is_nothing(cells.get(self.lon)):
            return None
        return Point(lat=_coordinate(cells, self.lat, "NS", 90), lon=_coordinate(cells, self.lon, "EW", 180))


def _coordinate(cells: dict[str, Any], name: str, hemispheres: str, limit: int) -> float:
    cell = cells.get(name)
    value = spellings.degrees(cell, hemispheres) if isinstance(cell, str) else cell
    if isinstance(value, bool) or not isinstance(value, int | float) or not -limit <= value <= limit:
        raise column_error(name, misfit("" if cell is None else cell, f"degrees from -{limit} to {limit}"))
    return value


def record_from(cells: dict[str, Any], fields: list[Field | Position], is_delimited: bool) -> dict[str, Any]:
    """A row's record. Empty cells are left out, so that defaults apply."""
    return {field.column.name: value for field in fields if (value := field.value(cells, is_delimited)) is not None}
