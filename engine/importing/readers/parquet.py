"""Reading Parquet and GeoParquet a few pages at a time, however large its row groups are."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keyrange import Column, InvalidInputError
from keyrange.arrow.batches import CELL_BYTES, MOST_BYTES, require_different_names, slices_of
from keyrange.arrow.cells import LISTS, cells_of, is_binary, is_json, is_text
from keyrange.arrow.geometry import decoder_of, from_well_known, geoparquet_metadata
from keyrange.checks import column_error, misfit
from keyrange.collections.arrowform import TYPE_KEY
from keyrange.geo.systems import require_degrees
from keyrange.importing.formats import FEATURE_GEOMETRY, FileRow, Traits
from keyrange.importing.readers.streams import CHUNK, Content
from keyrange.importing.spellings import json_number
from keyrange.records.coercion import as_json, narrowed

# Parquet stores a repeated value once, so a sound file expands much further than text that is gzipped.
FREE_EXPANSION, MOST_EXPANSION = 1 << 30, 1000
# What a row and a cell count for against that limit at least, since empty ones take no room in Arrow either.
LEAST_ROW, LEAST_CELL = 32, 8
MOST_BATCH_ROWS = 8192

ReadCell = Callable[[Any], Any]


def _longest_entry(array: pa.Array) -> int:
    """The bytes of the longest entries in the dictionaries of a column's texts, summed over its fields."""
    if isinstance(array, pa.DictionaryArray):
        is_sized = is_text(array.type) or is_binary(array.type)
        return (pc.max(pc.binary_length(array.dictionary)).as_py() or 0) if is_sized else 0
    if isinstance(array, pa.StructArray):
        return sum(map(_longest_entry, array.flatten()))
    return _longest_entry(array.values) if isinstance(array.type, (*LISTS, pa.MapType)) else 0


class ParquetBatches:
    def __init__(self, content: Content) -> None:
        self._content = content
        opener = partial(pq.ParquetFile, content.on_disk(), buffer_size=CHUNK // 16, pre_buffer=False)
        self.file = opener(page_checksum_verification=True)
        texts = [column.path for column in self.file.schema if column.physical_type == "BYTE_ARRAY"]
        self._dictionaries = opener(read_dictionary=texts, arrow_extensions_enabled=False)

    def _check(self, size: int) -> None:
        self._content.limit.check(size, self._content.stored_size, FREE_EXPANSION, MOST_EXPANSION)

    def _least_size(self, index: int) -> int:
        group = self.file.metadata.row_group(index)
        chunks = map(group.column, range(group.num_columns))
        sizes = (max(chunk.total_uncompressed_size, LEAST_CELL * chunk.num_values) for chunk in chunks)
        return int(LEAST_ROW * group.num_rows + sum(sizes))

    def _batch_rows(self, index: int) -> int:
        """The stated sizes count a dictionary's entry once, though every row may have the longest."""
        first = next(self._dictionaries.iter_batches(1, [index], use_threads=False), None)
        longest = 0 if first is None else sum(map(_longest_entry, first.columns))
        usual = self._least_size(index) // max(1, self.file.metadata.row_group(index).num_rows)
        return int(max(1, min(MOST_BATCH_ROWS, MOST_BYTES // (longest + usual + CELL_BYTES))))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for index in range(self.file.num_row_groups):
            yield from self.file.iter_batches(self._batch_rows(index), [index], use_threads=False)

    def within_limit(self) -> Iterator[pa.RecordBatch]:
        """It is decoded once for nothing, which is far quicker than finding out row by row that it is too large."""
        self._check(sum(map(self._least_size, range(self.file.num_row_groups))))
        size = 0
        for batch in self._batches():
            self._check(size := size + sum(map(_expanded_size, batch.columns)))
        return slices_of(self._batches())


def _expanded_size(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(array.dictionary_decode().nbytes)
    return int(array.nbytes)


def _geometry_reader(field: pa.Field, file: pq.ParquetFile) -> ReadCell | None:
    if (decode := decoder_of(field, file.schema_arrow)) is not None:
        return decode
    for column in file.schema:
        if column.path == field.name and str(column.logical_type).startswith(("Geometry", "Geography")):
            system = json.loads(column.logical_type.to_json()).get("crs")
            require_degrees(json.loads(system) if isinstance(system, str) and system.startswith("{") else system)
            return from_well_known
    return None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_float=json_number)
    except (ValueError, ArithmeticError, RecursionError):
        raise misfit(text, "JSON") from None


def _decimal(number: Decimal) -> int | float | Decimal:
    return int(number) if number.as_tuple().exponent == 0 else narrowed(number)


def _stated(field: pa.Field) -> tuple[str | None, ReadCell | None]:
    """The column's type, unless its values must decide it, and what makes a value of a cell that is not one already."""
    kind, types = field.type, pa.types
    if is_json(field):
        return "json", _parsed
    if is_text(kind) or is_binary(kind):
        return "text" if is_text(kind) else "bytes", None
    if kind == pa.uuid() or types.is_time(kind) or types.is_duration(kind):
        return "text", as_json
    if types.is_date(kind):
        return "timestamp", lambda day: datetime.combine(day, time())
    if types.is_decimal(kind):
        return None, _decimal
    if types.is_fixed_size_list(kind) and kind.value_type in (pa.float32(), pa.float16()):
        return f"vector:{kind.list_size}", None
    simple = {"timestamp": types.is_timestamp, "float": types.is_floating, "int": types.is_signed_integer}
    return next((name for name, test in simple.items() if test(kind)), "bool" if kind == pa.bool_() else None), None


def _readers(file: pq.ParquetFile, traits: Traits) -> dict[str, ReadCell | None]:
    """By the file's columns. It also notes their types, and which is the geometry."""
    schema, readers, geometries = file.schema_arrow, {}, []
    require_different_names(schema)
    for field in schema:
        stated, readers[field.name] = _stated(field)
        if (geometry := _geometry_reader(field, file)) is not None:
            stated, readers[field.name] = None, geometry
            geometries.append(field.name)
        exported = (field.metadata or {}).get(TYPE_KEY, b"").decode(errors="replace")
        traits.is_export |= exported in Column.TYPES
        if stated := stated or (exported if exported in ("tags", *Column.GEO_TYPES) else None):
            traits.types[field.name] = stated
    if geometries:
        primary = geoparquet_metadata(schema).get("primary_column")
        traits.geometry_name = primary if primary in geometries else geometries[0]
    return readers


def _rows(batches: ParquetBatches, traits: Traits) -> Iterator[FileRow]:
    readers, done = _readers(batches.file, traits), 0
    names = [FEATURE_GEOMETRY if name == traits.geometry_name else name for name in readers]
    for batch in batches.within_limit():
        columns, faults = [], {}
        for name, read in readers.items():
            rounded = partial(traits.notes.add, f"{name} has nanoseconds, and is stored to the microsecond")
            columns.append(cells := cells_of(batch, name, rounded))
            for place, cell in enumerate(cells if read is not None else ()):
                try:
                    cells[place] = cell if cell is None or read is None else read(cell)
                except InvalidInputError as error:
                    faults[place] = str(column_error(name, error))
        for place, row in enumerate(zip(*columns, strict=True)):
            yield FileRow(done + place + 1, dict(zip(names, row, strict=True)), faults.get(place))
        done += batch.num_rows


def parquet_rows(content: Content, traits: Traits) -> Iterator[FileRow]:
    traits.unit = "row"
    try:
        yield from _rows(ParquetBatches(content), traits)
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        # pyarrow tells of damage by an OSError too, but one without a number.
        if getattr(error, "errno", None) is not None:
            raise
        raise InvalidInputError(f"this is no Parquet file, or a damaged one ({error!s:.200})") from None
