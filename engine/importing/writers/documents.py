"""Writing JSON Lines and GeoJSON."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from keyrange import Column
from keyrange.geo.tidying import wound
from keyrange.importing.formats import GEOJSON_MEMBER, JSONL_MARK, Texts
from keyrange.importing.writers.typecheck import TypeCheck, stated_type
from keyrange.jsonform import feature, first_geo_column, record_to_json
from keyrange.records.columns import id_name_beside

Records = Iterable[tuple[str, dict[str, Any]]]


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_json_lines(out: TextIO, columns: list[Column], records: Records) -> TypeCheck:
    check, id_name = TypeCheck(columns, Texts.JSON), id_name_beside(columns)
    for count, (id, record) in enumerate(records):
        check.see(cells := record_to_json(record))
        out.write(_dumps({id_name: id} | cells) + ("\n" if count else JSONL_MARK))
    return check


def write_features(out: TextIO, columns: list[Column], records: Records) -> None:
    geometry, shapes = first_geo_column(columns), [column.name for column in columns if column.type == "shape"]
    stated = {"columns": {column.name: stated_type(column) for column in columns}, "geometry": geometry}
    out.write(f'{{"type": "FeatureCollection", "{GEOJSON_MEMBER}": {_dumps(stated)}, "features": [')
    for count, (id, record) in enumerate(records):
        record |= {name: wound(shape) for name in shapes if (shape := record.get(name)) is not None}
        out.write((",\n" if count else "\n") + _dumps(feature(id, record, geometry)))
    out.write("\n]}\n")
