"""Streams of record batches, in bounded memory however many or large the rows are."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from keyrange.arrow.cells import is_opaque
from keyrange.checks import column_error
from keyrange.errors import InvalidInputError

MOST_ROWS, MOST_BYTES = 65536, 16 << 20
# What a cell counts for beside its length, since it is a Python object on its way.
CELL_BYTES = 32

Cells = list[Any]


def _batch(schema: pa.Schema, rows: list[Cells]) -> pa.RecordBatch:
    arrays = [pa.array(cells, field.type) for cells, field in zip(zip(*rows, strict=True), schema, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def reader_of(
    schema: pa.Schema, rows: Iterable[Cells], size_of: Callable[[Cells], int], check: Callable[[], None] = lambda: None
) -> pa.RecordBatchReader:
    """`size_of` gives about the bytes of a row's texts, lists and the like. `check` is called before each batch."""

    def batches() -> Iterator[pa.RecordBatch]:
        waiting, size, least = [], 0, CELL_BYTES * len(schema)
        for row in rows:
            waiting.append(row)
            size += least + size_of(row)
            if size >= MOST_BYTES or len(waiting) == MOST_ROWS:
                check()
                yield _batch(schema, waiting)
                waiting, size = [], 0
        if waiting:
            check()
            yield _batch(schema, waiting)

    return pa.RecordBatchReader.from_batches(schema, batches())


def require_different_names(schema: pa.Schema) -> None:
    if len(set(schema.names)) < len(schema):
        repeated = next(name for name in schema.names if schema.names.count(name) > 1)
        raise InvalidInputError(f"there are two columns {repeated!r}; rename one")


def range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas writes no column for a named index of evenly spaced integers, but only its range, into the metadata."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        (index,) = json.loads(schema.metadata[b"pandas"])["index_columns"]
        numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
        if isinstance(name, str) and name not in schema.names and len(numbers) == rows:
            return {name: numbers}
    return {}


def stream_of(data: Any) -> pa.RecordBatchReader:
    """It refuses columns whose values could not be stored as what they are."""
    # Polars would give the addresses of such objects.
    if type(data).__module__.startswith("polars") and "Object" in map(str, data.dtypes):
        raise InvalidInputError("a column of Python objects has no form in Arrow; give it a type first")
    if getattr(getattr(data, "index", None), "name", None) is not None and data.index.name not in data.columns:
        data = data.reset_index()
    try:
        # One of pyarrow's own is taken as it is, so that what its source raises arrives unchanged.
        stream = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
        hint = "; give a GeoDataFrame as its to_arrow()" * hasattr(type(data), "geometry")
        raise InvalidInputError(f"this is no table that Arrow can hold: {error}{hint}") from None
    require_different_names(stream.schema)
    for field in filter(is_opaque, stream.schema):
        raise column_error(field.name, f"the type {field.type!s:.80} is its library's own; convert it first")
    return stream


def named_fields(schema: pa.Schema) -> list[pa.Field]:
    """Without the row labels that pandas adds to a frame that has been filtered or sorted."""
    return [field for field in schema if not field.name.startswith("__index_level_")]


def slices_of(stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A whole data frame may be one batch, which would take many times its size as Python objects."""
    for batch in stream:
        size = batch.nbytes + CELL_BYTES * batch.num_rows * batch.num_columns
        step = max(1, min(MOST_ROWS // 8, batch.num_rows * MOST_BYTES // max(size, 1)))
        for start in range(0, batch.num_rows, step):
            yield batch.slice(start, step)
