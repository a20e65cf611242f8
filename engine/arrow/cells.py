"""An Arrow column as plain Python values, the same whichever library made it and whether or not pandas is installed."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from keyrange.checks import column_error

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


def extension_of(field: pa.Field) -> str:
    """The name of its extension type, which is in the metadata unless a library has registered the type."""
    named = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return str(getattr(field.type, "extension_name", named))


def is_json(field: pa.Field) -> bool:
    return extension_of(field) == "arrow.json"


def is_opaque(field: pa.Field) -> bool:
    """Whether its values mean something only to the library that made them, as pandas' periods do."""
    family, kind = extension_of(field).partition(".")[0], field.type
    is_variant = pa.types.is_struct(kind) and [each.name for each in kind][:2] == ["metadata", "value"]
    return family not in ("", "arrow", "geoarrow") or (is_variant and kind.field(0).type == pa.binary())


def is_text(kind: pa.DataType) -> bool:
    return _plain(kind) in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    return _plain(kind) in (pa.binary(), pa.large_binary(), pa.binary_view())


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type whose values are Python's own: nanoseconds would come as pandas' objects, or fail without pandas."""
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if isinstance(kind, LISTS) and (item := _plain(kind.value_type)) != kind.value_type:
        return pa.large_list(item)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    return pa.float32() if pa.types.is_float16(kind) else kind


def _cast(array: pa.Array, kind: pa.DataType, on_rounding: Callable[[], None]) -> pa.Array:
    try:
        return array.cast(kind)
    except pa.ArrowInvalid:
        rounded = pc.cast(array, options=pc.CastOptions(kind, allow_time_truncate=True))
    on_rounding()
    return rounded


def _refuse_rounding() -> None:
    raise ValueError("times are stored in microseconds, and these have nanoseconds; round them first")


def cells_of(batch: pa.RecordBatch, name: str, on_rounding: Callable[[], None] = _refuse_rounding) -> list[Any]:
    """`on_rounding` is called if nanoseconds had to be cut off. A map comes as a dict."""
    array = batch.column(name)
    try:
        if isinstance(array, pa.ExtensionArray) and array.type.extension_name != "arrow.uuid":
            array = array.storage
        if (plain := _plain(array.type)) != array.type:
            array = _cast(array, plain, on_rounding)
        # The option takes a slower way, so it is given only where it matters.
        cells: list[Any] = array.to_pylist(maps_as_pydicts="strict" if "map<" in str(plain) else None)
    except (pa.ArrowException, ValueError, OverflowError, KeyError, TypeError) as error:
        raise column_error(name, error) from None
    return cells
