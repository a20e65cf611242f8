"""Records as Arrow's columns, and back. docs/arrow.md lists the types."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa

from keyrange.arrow.batches import Cells, named_fields, reader_of, slices_of, stream_of
from keyrange.arrow.cells import cells_of, is_binary, is_text
from keyrange.arrow.geometry import WKB_FIELD, Decode, decoder_of, from_well_known
from keyrange.checks import column_error, misfit
from keyrange.errors import InvalidInputError
from keyrange.geo.geojson import as_geometry
from keyrange.geo.tidying import without_empty_parts
from keyrange.geo.wellknown import to_wkb
from keyrange.records.coercion import LARGEST_EXACT, as_json, digits_of, fits_float, parse_json
from keyrange.records.columns import SPARE_ID, Column, id_name_beside
from keyrange.records.schema import Record

# The key of a field's metadata that has its column's type, which Arrow's own does not always tell.
TYPE_KEY = b"keyrange.type"
TYPES = {
    "text": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "timestamp": pa.timestamp("us", "UTC"),
    "bytes": pa.binary(),
    "tags": pa.list_(pa.string()),
    "json": pa.json_(),
    "point": pa.struct([("lat", pa.float64()), ("lon", pa.float64())]),
}
WRITERS: dict[str, Callable[[Any], Any]] = {
    "json": partial(json.dumps, ensure_ascii=False),
    "point": lambda point: (point.lat, point.lon),
}


def _chosen(columns: list[Column], names: Iterable[str] | None) -> list[Column]:
    if isinstance(names, str):
        raise TypeError("columns takes a list of names, not one name")
    by_name = {column.name: column for column in columns}
    wanted = list(by_name if names is None else dict.fromkeys(names))
    if unknown := [name for name in wanted if name not in by_name]:
        raise column_error(unknown[0], "the collection has no such column")
    return [by_name[name] for name in wanted]


def _field(column: Column, as_wkb: bool) -> pa.Field:
    metadata = {TYPE_KEY: column.type}
    if as_wkb:
        return pa.field(column.name, pa.binary(), metadata=metadata | WKB_FIELD)
    kind = pa.list_(pa.float32(), column.dims) if column.type == "vector" else TYPES[column.type]
    return pa.field(column.name, kind, metadata=metadata)


def _wkb(value: Any) -> bytes:
    return to_wkb(getattr(value, "__geo_interface__", value))


def to_arrow(
    columns: list[Column],
    names: Iterable[str] | None,
    records: Iterable[tuple[str, Record]],
    wkb_types: tuple[str, ...] = ("shape",),
) -> pa.RecordBatchReader:
    chosen = _chosen(columns, names)
    fields = [_field(column, column.type in wkb_types) for column in chosen]
    ids = pa.field(id_name_beside(columns), pa.string(), nullable=False)
    kinds, order = [column.type for column in chosen], [column.name for column in chosen]
    writers = WRITERS | dict.fromkeys(wkb_types, _wkb)
    written = [(place, writers[kind]) for place, kind in enumerate(kinds, 1) if kind in writers]
    sized = [place for place, kind in enumerate(kinds, 1) if kind in ("text", "bytes", "json", "shape")]
    listed = [place for place, kind in enumerate(kinds, 1) if kind == "tags"]
    # The numbers of a vector are Python objects on their way.
    vector_size = 32 * sum(column.dims or 0 for column in chosen)

    def rows() -> Iterator[Cells]:
        for id, record in records:
            try:
                row = [id, *map(record.__getitem__, order)]
            except KeyError as error:
                raise column_error(error.args[0], "it has just been dropped") from None
            for place, write in written:
                try:
                    if row[place] is not None:
                        row[place] = write(row[place])
                except InvalidInputError as error:
                    raise InvalidInputError(f"record {id!r}, {column_error(order[place - 1], error)}") from None
            yield row

    def size_of(row: Cells) -> int:
        size = vector_size
        for place in sized:
            size += len(row[place] or "")
        for place in listed:
            size += sum(map(len, row[place] or ()))
        return size

    return reader_of(pa.schema([ids, *fields]), rows(), size_of)


def _integer(cell: Any) -> Any:
    """pandas makes floats of the integers in a column that has an empty cell."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT
    return int(cell) if is_whole or (isinstance(cell, Decimal) and cell == int(cell)) else cell


def _number(cell: Any) -> Any:
    if (isinstance(cell, Decimal) and not fits_float(cell)) or (isinstance(cell, int) and float(cell) != cell):
        raise InvalidInputError(f"a float would lose digits of {cell}; round it, or use a text column")
    return cell


def _text(cell: Any) -> Any:
    return digits_of(cell) if isinstance(cell, Decimal) else str(cell) if isinstance(cell, UUID) else cell


def _moment(cell: Any) -> Any:
    return datetime.combine(cell, time(), UTC) if type(cell) is date else cell


def _parsed(text: str) -> Any:
    return as_json(parse_json(text, "JSON, in which a text has quotes"))


def _geometry(decode: Decode, kind: str, cell: Any) -> Any:
    if (geometry := without_empty_parts(decode(cell))) is None:
        return None
    geometry = as_geometry(geometry)
    if kind == "point" and geometry["type"] == "Point" and any(geometry["coordinates"][2:]):
        raise InvalidInputError("a point has no altitude; leave it out, or use a shape column")
    return geometry


def _place(cell: Any) -> Any:
    """A struct that has been through pandas may have empty fields in place of being empty itself."""
    is_empty = isinstance(cell, dict) and all(each is None or each != each for each in cell.values())
    return None if is_empty else cell


def _reader(field: pa.Field, schema: pa.Schema, column: Column) -> Callable[[Any], Any] | None:
    """What makes a cell the column's value, where it is not that already. Whether it fits is for the column to say."""
    if column.type in Column.GEO_TYPES:
        decode = decoder_of(field, schema) or (from_well_known if is_binary(field.type) else None)
        return _place if decode is None else partial(_geometry, decode, column.type)
    if column.type == "json":
        return _parsed if is_text(field.type) else as_json
    if field.type == TYPES.get(column.type):
        return None
    return {"text": _text, "int": _integer, "float": _number, "timestamp": _moment}.get(column.type)


def _id(cell: Any) -> str:
    if isinstance(cell := _integer(cell), bool) or not isinstance(cell, str | int | UUID):
        raise misfit(cell, "an id: text, an integer or a UUID")
    return str(cell)


def _converted(batch: pa.RecordBatch, name: str, read: Callable[[Any], Any] | None, rows_before: int) -> list[Any]:
    """NaN is how pandas spells an empty cell, and no column can hold it."""
    cells = cells_of(batch, name)
    if pa.types.is_floating(batch.schema.field(name).type):
        cells = [cell if cell == cell else None for cell in cells]
    if read is None:
        return cells
    for place, cell in enumerate(cells):
        try:
            if cell is not None or read is _id:
                cells[place] = read(cell)
        except InvalidInputError as error:
            raise InvalidInputError(f"row {rows_before + place + 1}, {column_error(name, error)}") from None
    return cells


def from_arrow(data: Any, columns: list[Column], id: str | None) -> Iterator[tuple[str, Record]]:
    stream = stream_of(data)
    schema, by_name = stream.schema, {column.name: column for column in columns}
    id = (SPARE_ID if SPARE_ID in schema.names else "id") if id is None else id
    if id not in schema.names:
        raise InvalidInputError(f"there is no column {id!r} for the ids; give id= one of {schema.names!r:.300}")
    fields = [field for field in named_fields(schema) if field.name != id or id in by_name]
    if unknown := [field.name for field in fields if field.name not in by_name]:
        raise column_error(unknown[0], "the collection has no such column; add it, or leave it out of the data")
    readers = {field.name: _reader(field, schema, by_name[field.name]) for field in fields}
    names, done = list(readers), 0
    for batch in slices_of(stream):
        values = [_converted(batch, name, read, done) for name, read in readers.items()]
        for key, *cells in zip(_converted(batch, id, _id, done), *values, strict=True):
            yield key, dict(zip(names, cells, strict=False))
        done += batch.num_rows
