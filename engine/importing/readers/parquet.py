"""Reading Parquet and GeoParquet a few pages at a time, however large its row groups are."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keyrange import Column, InvalidInputError
from keyrange.arrow.batches import MOST_BYTES, range_index, require_different_names, slices_of
from keyrange.arrow.cells import LISTS, cells_of, is_binary, is_json, is_opaque, is_text
from keyrange.arrow.geometry import decoder_of, from_well_known, geoparquet_metadata
from keyrange.checks import column_error, value_too_large
from keyrange.collections.arrowform import TYPE_KEY
from keyrange.geo.systems import require_degrees
from keyrange.importing.formats import FEATURE_GEOMETRY, FileRow, Traits
from keyrange.importing.readers.streams import CHUNK, Content
from keyrange.limits import MAX_VALUE
from keyrange.records.coercion import as_json, narrowed, parse_json

# Parquet stores a repeated value once, so a sound file expands much further than text that is gzipped.
FREE_EXPANSION, MOST_EXPANSION = 1 << 30, 1000
# What a row and a cell count for against that limit at least, since empty ones take no room in Arrow either.
LEAST_ROW, LEAST_CELL = 32, 8
# Each item is a Python object on its way, of several times the size that it is stored in.
MOST_ITEMS = MAX_VALUE // 8
MOST_BATCH_ROWS, FEW_ROWS = 8192, 32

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
        # Spark's times would otherwise be read as nanoseconds, which wrap around in the year 2262.
        self._open = partial(
            pq.ParquetFile,
            content.on_disk(),
            buffer_size=CHUNK // 16,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
        self.file = self._open(page_checksum_verification=True)
        # Each takes a probe of its row group, and the file is gone through twice.
        self._rows_by_group: dict[int, int] = {}

    def _check(self, size: int) -> None:
        self._content.limit.check(size, self._content.stored_size, FREE_EXPANSION, MOST_EXPANSION)

    def _chunks(self, index: int) -> list[Any]:
        group = self.file.metadata.row_group(index)
        return list(map(group.column, range(group.num_columns)))

    def _least_size(self, index: int) -> int:
        sizes = (max(chunk.total_uncompressed_size, LEAST_CELL * chunk.num_values) for chunk in self._chunks(index))
        return int(LEAST_ROW * self.file.metadata.row_group(index).num_rows + sum(sizes))

    def _batch_rows(self, index: int) -> int:
        """The stated sizes count a text once, though every row may have it: from a dictionary, or as a prefix."""
        usual = self._least_size(index) // max(1, self.file.metadata.row_group(index).num_rows)
        if usual > 2 * MAX_VALUE:
            raise value_too_large()
        texts = {
            at: str(each.encodings) for at, each in enumerate(self._chunks(index)) if each.physical_type == "BYTE_ARRAY"
        }
        plain = [at for at, encodings in texts.items() if "DELTA" not in encodings]
        probe = self._open(metadata=self.file.metadata, read_dictionary=plain, arrow_extensions_enabled=False)
        longest = 0
        for first in islice(probe.iter_batches(1, [index], use_threads=False), 1):
            longest = sum(_longest_entry(column) or column.nbytes for column in first.columns)
        has_prefixes = any("DELTA_BYTE_ARRAY" in encodings for encodings in texts.values())
        return int(max(1, min(FEW_ROWS if has_prefixes else MOST_BATCH_ROWS, MOST_BYTES // (longest + usual + 1))))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for index in range(self.file.num_row_groups):
            if index not in self._rows_by_group:
                self._rows_by_group[index] = self._batch_rows(index)
            yield from self.file.iter_batches(self._rows_by_group[index], [index], use_threads=False)

    def within_limit(self) -> Iterator[pa.RecordBatch]:
        """It is decoded for nothing first, which is far quicker than finding out row by row that it is too large."""
        metadata, groups = self.file.metadata, range(self.file.num_row_groups)
        self._check(sum(metadata.row_group(index).total_byte_size for index in groups))
        self._check(metadata.num_rows * (LEAST_ROW + LEAST_CELL * metadata.num_columns))
        # pyarrow ends the process if it is asked about a damaged column chunk. Reading one only raises an error.
        self.file.scan_contents(batch_size=FEW_ROWS)
        self._check(sum(map(self._least_size, groups)))
        size = 0
        for batch in self._batches():
            self._check(size := size + sum(map(_expanded_size, batch.columns)))
            if any(_longest_list(column) > MOST_ITEMS for column in batch.columns):
                raise InvalidInputError(f"a list is limited to {MOST_ITEMS:,} items")
        return slices_of(self._batches())


def _longest_list(array: pa.Array) -> int:
    return (pc.max(pc.list_value_length(array)).as_py() or 0) if isinstance(array.type, LISTS) else 0


def _expanded_size(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(array.dictionary_decode().nbytes)
    return int(array.nbytes)


def _geometry_reader(field: pa.Field, schema: pa.Schema, file: pq.ParquetFile) -> ReadCell | None:
    if (decode := decoder_of(field, schema)) is not None:
        return decode
    for column in file.schema:
        if column.path == field.name and str(column.logical_type).startswith(("Geometry", "Geography")):
            system = json.loads(column.logical_type.to_json()).get("crs")
            require_degrees(json.loads(system) if isinstance(system, str) and system.startswith("{") else system)
            return from_well_known
    return None


def _decimal(number: Decimal) -> int | float | Decimal:
    return int(number) if number.as_tuple().exponent == 0 else narrowed(number)


def _stated(field: pa.Field) -> tuple[str | None, ReadCell | None]:
    """The column's type, unless its values must decide it, and what makes a value of a cell that is not one already."""
    kind, types = field.type, pa.types
    if is_json(field):
        return "json", parse_json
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
        if (geometry := _geometry_reader(field, schema, file)) is not None:
            stated, readers[field.name] = None, geometry
            geometries.append(field.name)
        exported = (field.metadata or {}).get(TYPE_KEY, b"").decode(errors="replace")
        traits.is_export |= exported in Column.TYPES
        if stated := stated or (exported if exported in ("tags", *Column.GEO_TYPES) else None):
            traits.types[field.name] = stated
    raw = {column.path.partition(".")[0] for column in file.schema if str(column.logical_type) == "Interval"}
    for name in (field.name for field in schema if field.name in raw or is_opaque(field)):
        traits.notes.add(f"{name} has a type of its writer's own, and is stored as the numbers or bytes behind that")
    if geometries:
        primary = geoparquet_metadata(schema).get("primary_column")
        traits.geometry_name = primary if primary in geometries else geometries[0]
    return readers


def _rows(batches: ParquetBatches, traits: Traits) -> Iterator[FileRow]:
    readers, done = _readers(batches.file, traits), 0
    index = range_index(batches.file.schema_arrow, batches.file.metadata.num_rows)
    names = [FEATURE_GEOMETRY if name == traits.geometry_name else name for name in (*readers, *index)]
    for batch in batches.within_limit():
        columns, faults = [], {}
        for name, read in readers.items():
            rounded = partial(traits.notes.add, f"{name} has nanoseconds, and is stored to the microsecond")
            columns.append(cells := cells_of(batch, name, rounded))
            if read is None:
                continue
            for place, cell in enumerate(cells):
                try:
                    cells[place] = None if cell is None else read(cell)
                except InvalidInputError as error:
                    faults[place] = str(column_error(name, error))
        columns += [list(numbers[done : done + batch.num_rows]) for numbers in index.values()]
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
