"""Writing CSV and TSV. Quotes tell a text from a number, and an empty text from none; readers/delimited.py knows."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TextIO

from keyrange import Column, Point
from keyrange.geo.wellknown import to_wkt
from keyrange.importing.formats import Texts, guard
from keyrange.importing.writers.typecheck import TypeCheck
from keyrange.jsonform import value_to_json
from keyrange.records.columns import id_name_beside


def _cell(column: Column, value: Any) -> Any:
    """As an import gets it back: a text, or a value that needs no quotes."""
    if value is None or isinstance(value, int | float | datetime | Point) or column.type == "text":
        return value
    if column.type == "bytes":
        return value_to_json(value)
    return (column.type == "shape" and to_wkt(value)) or json.dumps(value, ensure_ascii=False)


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        # Every text is quoted, so that a spreadsheet set to another separator cannot split a formula out of one.
        return '"' + guard(cell).replace('"', '""') + '"'
    if isinstance(cell, Point):
        return f"POINT ({cell.lon!r} {cell.lat!r})"
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from being read as 1234, with the point taken for a thousands separator.
        return repr(cell) + "0" * (len(repr(cell).partition(".")[2]) == 3 and "e" not in repr(cell))
    return "" if cell is None else cell.isoformat() if isinstance(cell, datetime) else json.dumps(cell)


def write_delimited(
    out: TextIO, separator: str, columns: list[Column], records: Iterable[tuple[str, dict[str, Any]]]
) -> TypeCheck:
    check = TypeCheck(columns, Texts.QUOTED)
    out.write(separator.join([id_name_beside(columns), *(_spelled(column.name) for column in columns)]) + "\r\n")
    for id, record in records:
        cells = {column.name: _cell(column, record.get(column.name)) for column in columns}
        check.see(cells)
        out.write(separator.join(map(_spelled, (id, *cells.values()))) + "\r\n")
    return check
