"""Apache Arrow, for tables, collections and Parquet files. Only this file can be imported without pyarrow.

batches     Rows as a stream of record batches of bounded size, and a stream as batches.
cells       An Arrow column as plain Python values.
geometry    The columns that GeoArrow and GeoParquet mark as geometries.
pairs       A table's keys and values, in both directions. collections/arrowform.py does the same for records.
commontype  The one Arrow type that all of a table's msgpack values have, if there is one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from keyrange.extras import require
from keyrange.host.forks import Unforkable


class ArrowData(Protocol):
    """A table, batch or reader of pyarrow's, a data frame of pandas' or Polars', or a relation of DuckDB's."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def is_arrow(data: object) -> bool:
    """A series has a stream too, and unlike a table a `dtype`. It is loaded as any mapping or iterable is."""
    return hasattr(type(data), "__arrow_c_stream__") and not hasattr(type(data), "dtype")


@contextmanager
def needing_arrow() -> Iterator[None]:
    """For the import of a module that uses pyarrow."""
    require("pyarrow", "arrow")
    with Unforkable():
        yield
