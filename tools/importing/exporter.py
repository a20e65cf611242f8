"""Writing a collection in the formats that `engine import` reads."""

import csv
import json
from collections.abc import Iterable
from typing import Any, TextIO

from keyrange import Column, Point
from keyrange.extras import require
from keyrange.jsonform import feature, first_geo_column, record_to_json, value_to_json
from keyrange.tools.importing.formats import Format, guard

Records = Iterable[tuple[str, dict[str, Any]]]


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cell(column: Column, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, Point):
        return f"POINT ({value.lon!r} {value.lat!r})"
    if column.type == "shape":
        require("shapely", "shapes")
        from shapely.geometry import shape

        return shape(value).wkt
    if column.type in ("int", "float"):
        # A fourth decimal keeps 1.234 from being imported as 1234, with the point read as a thousands separator.
        return repr(value) + "0" * (len(repr(value).partition(".")[2]) == 3 and "e" not in repr(value))
    return guard(value_to_json(value) if column.type in ("text", "timestamp", "bytes") else _dumps(value))


def write_records(out: TextIO, format: Format, columns: list[Column], records: Records) -> int:
    """Returns how many there were."""
    id_name = "$id" if any(column.name.casefold() == "id" for column in columns) else "id"
    count = 0
    if format.is_delimited:
        # Quoted throughout, so that a spreadsheet set to another separator cannot split a formula out of a cell.
        writer = csv.writer(out, delimiter="," if format == Format.CSV else "\t", quoting=csv.QUOTE_ALL)
        writer.writerow([id_name, *(guard(column.name) for column in columns)])
        for id, record in records:
            writer.writerow([guard(id), *(_cell(column, record.get(column.name)) for column in columns)])
            count += 1
    elif format == Format.JSONL:
        for id, record in records:
            out.write(_dumps({id_name: id} | record_to_json(record)) + "\n")
            count += 1
    else:
        out.write('{"type": "FeatureCollection", "features": [')
        for id, record in records:
            out.write(",\n" if count else "\n")
            out.write(_dumps(feature(id, record, first_geo_column(columns))))
            count += 1
        out.write("\n]}\n")
    return count
