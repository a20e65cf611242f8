"""The one Arrow type that all of a table's msgpack values have, if there is one that changes none of them."""

from datetime import datetime
from typing import Any

import pyarrow as pa

from keyrange.arrow.cells import LISTS

# Beyond these, a dict is more likely a mapping than a record, and some readers refuse the nesting.
MOST_FIELDS, MOST_DEPTH = 256, 16
SCALARS = {str: pa.string(), bytes: pa.binary(), bool: pa.bool_(), datetime: pa.timestamp("us", "UTC")}
# The metadata of a struct's field whose nulls stand for a key that the dict did not have.
OPTIONAL = {b"keyrange.null": b"absent"}


class CommonType:
    """What the values seen so far have in common, in memory that does not grow with their number."""

    def __init__(self, depth: int = 0) -> None:
        self._depth, self._seen, self._dicts = depth, 0, 0
        self._kinds: set[type] = set()
        self._least = self._most = 0
        self._fields: dict[str, CommonType] = {}
        self._items: CommonType | None = None
        self._is_irregular = depth > MOST_DEPTH

    def see(self, value: Any) -> None:
        self._seen += 1
        self._kinds.add(kind := type(value))
        if kind is int:
            self._least, self._most = min(self._least, value), max(self._most, value)
        elif kind is list and not self._is_irregular:
            self._items = self._items or CommonType(self._depth + 1)
            for item in value:
                self._items.see(item)
        elif kind is dict and not self._is_irregular:
            self._see_fields(value)

    def _see_fields(self, value: dict[Any, Any]) -> None:
        self._dicts += 1
        for name, item in value.items():
            if name not in self._fields:
                if type(name) is not str or not name or not name.isprintable() or len(self._fields) == MOST_FIELDS:
                    self._is_irregular, self._fields = True, {}
                    return
                self._fields[name] = CommonType(self._depth + 1)
            self._fields[name].see(item)

    def arrow_type(self) -> pa.DataType | None:
        kinds = self._kinds - {type(None)}
        if self._is_irregular or (len(kinds) > 1 and kinds != {int, float}):
            return None
        if float in kinds:
            return pa.float64() if max(-self._least, self._most) <= 1 << 53 else None
        if int in kinds:
            return pa.int64() if self._most < 1 << 63 else pa.uint64() if self._least >= 0 else None
        if self._items is not None:
            return None if (item := self._items.arrow_type()) is None else pa.list_(item)
        if dict in kinds:
            fields = [common.as_field(name, self._dicts) for name, common in self._fields.items()]
            return pa.struct(fields) if fields and all(field is not None for field in fields) else None
        return SCALARS[kinds.pop()] if kinds else pa.null()

    def as_field(self, name: str, dicts: int) -> pa.Field | None:
        """`dicts` is how many could have had it. A null cannot stand both for None and for a missing key."""
        kind, is_optional = self.arrow_type(), self._seen < dicts
        if kind is None or (is_optional and type(None) in self._kinds):
            return None
        return pa.field(name, kind, metadata=OPTIONAL if is_optional else None)


def optional_keys(kind: pa.DataType) -> dict[str, Any]:
    """For each field of a struct, or of a list's structs: whether it is optional, and the same for what is in it."""
    if isinstance(kind, LISTS):
        return optional_keys(kind.value_type)
    fields = kind if pa.types.is_struct(kind) else ()
    return {field.name: (field.metadata == OPTIONAL, optional_keys(field.type)) for field in fields}
