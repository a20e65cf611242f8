"""A table as the two Arrow columns `key` and `value`. docs/arrow.md lists their types."""

import json
from collections.abc import Callable, Iterator, ValuesView
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID

import pyarrow as pa

from keyrange.arrow.batches import Cells, named_fields, reader_of, slices_of, stream_of
from keyrange.arrow.cells import cells_of, is_json
from keyrange.arrow.commontype import CommonType, optional_keys
from keyrange.checks import column_error, misfit
from keyrange.encoding.codec import pack_value
from keyrange.errors import ConflictError, InvalidInputError
from keyrange.taggedjson import MALFORMED, from_tagged, to_json

KEY_TYPES = {"bytes": pa.binary(), "str": pa.string(), "int": pa.int64(), "uuid": pa.uuid(), "tuple": pa.json_()}

Rows = Iterator[tuple[Any, Any]]


def _as_json(value: Any) -> str:
    return json.dumps(to_json(value), ensure_ascii=False)


KEY_WRITERS: dict[str, Callable[[Any], Any]] = {"tuple": _as_json, "uuid": attrgetter("bytes")}


def _from_json(text: str | None) -> Any:
    return None if text is None else from_tagged(text)


def _survey(scan: Callable[[], Rows], key_type: str, value_type: str) -> tuple[bool, CommonType]:
    """Whether an int key has more than 64 bits, and what the msgpack values have in common."""
    has_long_key, common = False, CommonType()
    for key, value in scan() if key_type == "int" or value_type == "msgpack" else ():
        has_long_key |= type(key) is int and not -(1 << 63) <= key < 1 << 63
        common.see(value)
    return has_long_key, common


def to_arrow(scan: Callable[[], Rows], key_type: str, value_type: str) -> pa.RecordBatchReader:
    """A stream starts with its schema, so a table of int keys or msgpack values is read once before, for the types."""
    rows = scan()
    has_long_key, common = _survey(scan, key_type, value_type)
    write_key = str if has_long_key else KEY_WRITERS.get(key_type)
    values = pa.binary() if value_type == "bytes" else common.arrow_type()
    has_one_type = value_type == "msgpack" and values is not None

    def cells() -> Iterator[Cells]:
        for key, value in rows:
            if has_one_type:
                common.see(value)
            yield [key if write_key is None else write_key(key), _as_json(value) if values is None else value]

    def require_same_type() -> None:
        """A write may have come between the two scans, and pyarrow would drop a field that the schema lacks."""
        if has_one_type and not ((now := common.arrow_type()) is not None and now.equals(values, check_metadata=True)):
            raise ConflictError("a value of another form was replaced just as to_arrow began; call it again")

    key_field = pa.field("key", pa.string() if has_long_key else KEY_TYPES[key_type], nullable=False)
    schema = pa.schema([key_field, ("value", pa.json_() if values is None else values)])
    size_of = len if value_type == "bytes" or values is None else lambda value: len(pack_value(value))
    return reader_of(schema, cells(), lambda row: size_of(row[1]), require_same_type)


def _key(kind: str, cell: Any) -> Any:
    """Takes a key in the forms that it has after a trip through pandas, Polars or DuckDB."""
    if cell is None:
        raise misfit(cell, "a key")
    if kind == "tuple":
        parts = from_tagged(cell) if isinstance(cell, str) else cell.values() if isinstance(cell, dict) else cell
        if isinstance(parts, list | ValuesView):
            return tuple(parts)
    elif kind == "uuid" and isinstance(cell, str | bytes):
        return UUID(cell) if isinstance(cell, str) else UUID(bytes=cell)
    elif kind == "int" and (isinstance(cell, str) or (isinstance(cell, Decimal) and cell == int(cell))):
        return int(cell)
    return cell


def _flat(optional: dict[str, Any], cell: Any) -> Any:
    """What msgpack lacks is spelled as a typed table spells it."""
    if isinstance(cell, dict):
        return {
            name: _flat(optional[name][1] if name in optional else {}, item)
            for name, item in cell.items()
            if item is not None or name not in optional or not optional[name][0]
        }
    if isinstance(cell, list):
        return [_flat(optional, item) for item in cell]
    if isinstance(cell, date | time) and not isinstance(cell, datetime):
        return cell.isoformat()
    return str(cell) if isinstance(cell, Decimal | UUID) else cell


def _each(name: str, read: Callable[[Any], Any], batch: pa.RecordBatch) -> list[Any]:
    cells = cells_of(batch, name)
    try:
        return list(map(read, cells))
    except MALFORMED as error:
        raise column_error(name, error) from None


def from_arrow(data: Any, key_type: str, value_type: str) -> Rows:
    stream = stream_of(data)
    if (names := sorted(field.name for field in named_fields(stream.schema))) != ["key", "value"]:
        raise InvalidInputError(f"a table takes the two columns 'key' and 'value', not {names!r:.200}")
    values = stream.schema.field("value")
    read_value: Callable[[Any], Any] = partial(_flat, optional_keys(values.type))
    if value_type == "msgpack" and is_json(values):
        read_value = _from_json
    for batch in slices_of(stream):
        yield from zip(_each("key", partial(_key, key_type), batch), _each("value", read_value, batch), strict=True)
