"""Writing Parquet, a row group for each batch. With points or shapes it is GeoParquet 1.1."""

import json
from collections.abc import Iterable
from typing import IO, Any

import pyarrow.parquet as pq

from keyrange import Column
from keyrange.collections.arrowform import to_arrow


def write_parquet(out: IO[bytes], columns: list[Column], records: Iterable[tuple[str, dict[str, Any]]]) -> None:
    batches = to_arrow(columns, None, records, wkb_types=Column.GEO_TYPES)
    schema = batches.schema
    if places := [column.name for column in columns if column.type in Column.GEO_TYPES]:
        # Without a `crs` they are WGS 84 degrees, and an empty list of types allows any.
        described = {name: {"encoding": "WKB", "geometry_types": []} for name in places}
        geo = {"version": "1.1.0", "primary_column": places[0], "columns": described}
        schema = schema.with_metadata({"geo": json.dumps(geo)})
    with pq.ParquetWriter(out, schema, compression="zstd", write_page_checksum=True) as writer:
        for batch in batches:
            writer.write_batch(batch)
