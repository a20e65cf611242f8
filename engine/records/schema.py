"""A stored definition, made ready for encoding and decoding records."""

from collections.abc import Callable, Iterable, Mapping
from functools import _lru_cache_wrapper, lru_cache
from typing import Any, NoReturn, TypeVar

from keyrange.caches import remember
from keyrange.checks import column_error
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_VALUE
from keyrange.records.columns import GEO, Column, storer
from keyrange.records.decoder import Decoder
from keyrange.records.definition import Definition, stored_default
from keyrange.records.encoder import stored_values
from keyrange.records.fields import TYPE_CODES

Record = dict[str, Any]
Result = TypeVar("Result")

CACHED_SCHEMAS, CACHED_BYTES, CACHED_DECODERS = 1024, 64 << 20, 64
# About what each item of a default's lists and dicts takes as Python objects, beside its own bytes.
OBJECT_BYTES = 128


def _as_dict(given: Mapping[str, Any], what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict, not {type(given).__name__}")
    return dict(given.items())


class Schema:
    """Encodes, checks and decodes records for one Definition. It never changes, so threads share it.

    `unabridged` is the stored definition, where `definition` has only some of its columns.
    """

    # Whether a store's cache of handles has counted its memory.
    is_weighed = False
    # About the bytes that its names and defaults take in memory.
    size = 0

    def __init__(self, definition: Definition, unabridged: Definition | None = None) -> None:
        self.unabridged = unabridged or definition
        self.definition, self.fills = definition, pack_value(definition.fills)
        current, pending = definition.current, definition.pending
        self.columns = {column.name: (number, column) for number, column in current.columns.items()}
        self.dropped, self.is_unpublished = definition.dropped(), not current.is_published
        self.awaits_purge = len(self.dropped) > definition.purged
        self.geo_columns = [name for name, (_, column) in self.columns.items() if column.type in GEO]
        self.vector_columns = [name for name, (_, column) in self.columns.items() if column.type == "vector"]
        self._storers = {
            name: (number, -1 if column.max_length else TYPE_CODES[column.type], storer(column))
            for name, (number, column) in self.columns.items()
        }
        self._required = [(number, name) for name, (number, column) in self.columns.items() if column.required]
        # The defaults by column number, from which each encoded record starts.
        self._blank: list[Any] = [None] * len(definition.fills)
        for number, column in ((pending.columns if pending else {}) | current.columns).items():
            self._blank[number] = stored_default(column)
        self._decoders: dict[tuple[str, ...], Decoder] = {}
        self.whole = self.decoder(self.columns)
        self.without_vectors = self.decoder(name for name in self.columns if name not in self.vector_columns)
        self._constraints = [
            (column, Decoder([(number, "", TYPE_CODES[column.type])], self.fills))
            for number, column in (*current.columns.items(), *(pending.columns.items() if pending else ()))
            if column.required or column.max_length is not None
        ]

    def by_name(self) -> dict[str, Column]:
        """A new dict of the columns, in their order."""
        return {name: column for name, (_, column) in self.columns.items()}

    def column(self, name: Any) -> tuple[int, Column]:
        found = self.columns.get(name) if isinstance(name, str) else None
        if found is None:
            known = ", ".join(map(repr, list(self.columns)[:20])) or "none"
            raise column_error(str(name)[:200], f"there is no such column; the collection has {known}")
        return found

    def decoder(self, names: Iterable[str]) -> Decoder:
        if isinstance(names, str):
            raise TypeError("columns takes a list of names, not one name")
        chosen = dict(self.column(name) for name in names)
        wanted = tuple(column.name for column in chosen.values())
        decoder = self._decoders.get(wanted)
        if decoder is None:
            listed = sorted((number, column.name, TYPE_CODES[column.type]) for number, column in chosen.items())
            decoder = remember(self._decoders, wanted, Decoder(listed, self.fills), CACHED_DECODERS)
        return decoder

    def encode(self, record: Mapping[str, Any]) -> bytes:
        return self._packed(record if type(record) is dict else _as_dict(record, "a record"), self._blank)

    def changed(self, stored: bytes, changes: Mapping[str, Any]) -> bytes:
        """The record with these values, and without those of dropped columns. The others keep their stored form."""
        values = unpack_value(stored)
        values += self.definition.fills[len(values) :]
        for number in self.dropped:
            values[number] = None
        return self._packed(changes if type(changes) is dict else _as_dict(changes, "changes"), values)

    def _packed(self, given: dict[str, Any], others: list[Any]) -> bytes:
        values = stored_values(given, self._storers, others, self._refuse)
        for number, name in self._required:
            if values[number] is None:
                raise column_error(name, "a value is required")
        stored = pack_value(values)
        if len(stored) > MAX_VALUE:
            raise InvalidInputError(f"a record is limited to {MAX_VALUE >> 20} MiB")
        if self.definition.pending is not None:
            self.check(stored)
        return stored

    def _refuse(self, name: Any, misfit: Exception | None) -> NoReturn:
        self.column(name)
        raise column_error(name, misfit) from None

    def without_dropped(self, stored: bytes) -> bytes:
        """The record less its values of dropped columns; the same object if it has none."""
        values = unpack_value(stored) if self.dropped else []
        left = [number for number in self.dropped if number < len(values) and values[number] is not None]
        for number in left:
            values[number] = None
        return pack_value(values) if left else stored

    def numbers_columns_as(self, earlier: "Schema") -> bool:
        """Whether records of `earlier` mean the same here. They need not once an import has replaced the collection."""
        if len(self.definition.fills) < len(earlier.definition.fills) or not set(earlier.dropped) <= set(self.dropped):
            return False
        columns = self.definition.current.columns
        pairs = ((column, columns.get(number, column)) for number, column in earlier.columns.values())
        return all((old.name, old.type, old.dims) == (new.name, new.type, new.dims) for old, new in pairs)

    def renewed(self, stored: bytes) -> bytes:
        """For a record that was encoded under earlier columns and is only now stored: with no need of the fills."""
        values, fills = unpack_value(stored), self.definition.fills
        return self.without_dropped(pack_value(values + fills[len(values) :]) if len(values) < len(fills) else stored)

    def check_changes(self, changes: Mapping[str, Any]) -> None:
        """Checks an update's values by themselves, so that a bad update is refused even if no record matches."""
        for name, value in _as_dict(changes, "changes").items():
            _, column = self.column(name)
            try:
                if value is not None:
                    storer(column)(value)
                elif column.required:
                    raise InvalidInputError("a value is required")
            except InvalidInputError as error:
                raise column_error(name, error) from None

    def check(self, stored: bytes) -> None:
        """Checks a stored record against `required` and `max_length`, of both the current and the pending columns."""
        for column, decoder in self._constraints:
            value = decoder(stored)[""]
            if value is None and column.required:
                raise column_error(column.name, "a value is required")
            if value is not None and column.max_length is not None and len(value) > column.max_length:
                raise column_error(column.name, f"its length is limited to {column.max_length}, not {len(value)}")


class SchemaCaches:
    """All that is remembered by schema. A few schemas with large defaults can outweigh a thousand others."""

    def __init__(self) -> None:
        self._clears: list[Callable[[], None]] = []
        self._size = 0

    def cached(self, function: Callable[..., Result]) -> "_lru_cache_wrapper[Result]":
        remembering = lru_cache(maxsize=CACHED_SCHEMAS)(function)
        self._clears.append(remembering.cache_clear)
        return remembering

    def make_room(self, size: int) -> None:
        """They are emptied together, since each keeps its schemas alive."""
        self._size += size
        if self._size > CACHED_BYTES:
            self._size = size
            for clear in self._clears:
                clear()


schema_caches = SchemaCaches()


def _items_in(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    return len(value) + sum(map(_items_in, value.values() if isinstance(value, dict) else value))


@schema_caches.cached
def schema_of(encoded: bytes) -> Schema:
    schema = Schema(Definition.decode(encoded))
    schema.size = 2 * len(encoded) + OBJECT_BYTES * sum(
        _items_in(column.default) for _, column in schema.columns.values()
    )
    schema_caches.make_room(schema.size)
    return schema
