"""TypedTable: a handle that converts the values of a msgpack table, of any kind of store, to and from a class."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal, localcontext
from itertools import starmap
from typing import TYPE_CHECKING, Any

from keyrange.arrow import ArrowData
from keyrange.checks import one_key_for_many
from keyrange.encoding.codec import as_pairs, pack_value, unpack_value
from keyrange.keyfile import Extent
from keyrange.layers.scan import ONLY_KEYS
from keyrange.meta.names import describe
from keyrange.tables.abstract import AbstractTable, key_and_identity, pairs_to_load, swap_keeping_expiry
from keyrange.tables.arguments import ABSENT, K, Pairs, Ttl, V
from keyrange.tables.atomic import MISSING, AtomicCall
from keyrange.tables.loads.loading import Load
from keyrange.tables.scope import Scope, add_to_load, scope_of
from keyrange.tables.table import Table
from keyrange.typed.comparison import difference
from keyrange.typed.converter import Converter
from keyrange.typed.fields import FieldProblem, MisfitError

if TYPE_CHECKING:
    import pyarrow

# A sum of Decimals keeps this many digits. Python's default of 28 would round amounts that were stored whole.
DECIMAL_DIGITS = 1000


@Table.register
class TypedTable(AbstractTable[K, V]):
    """A table whose values are instances of a class. Threads may share it, and it keeps working after a fork."""

    # A cluster's nodes do not have the class. So a call that depends on a row's converted value reads the row, decides
    # here, and then writes only if the row is still the same.

    __slots__ = "_converter", "_identity", "_key", "_rows"

    def __init__(self, rows: AbstractTable, converter: Converter) -> None:
        self._rows, self._converter = rows, converter
        self._key, self._identity = key_and_identity(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedTable, (self._rows, self._converter)

    def _read(self, key: Any, flat: Any) -> Any:
        try:
            return self._converter.read(flat)
        except FieldProblem as problem:
            raise self._misfit("the stored row", key, problem) from None

    def _read_copy(self, key: Any, flat: Any) -> Any:
        """For a row that is to be compared afterwards, since a validator may change what it is given."""
        return self._read(key, unpack_value(pack_value(flat)))

    def _write(self, key: Any, value: Any) -> Any:
        try:
            return self._converter.write(value)
        except FieldProblem as problem:
            raise self._misfit("the value", key, problem) from None

    def _write_each(self, pairs: Pairs) -> Iterator[tuple[Any, Any]]:
        return ((key, self._write(key, value)) for key, value in as_pairs(pairs))

    def _misfit(self, what: str, key: Any, problem: FieldProblem) -> MisfitError:
        place = "" if key is MISSING else f" at key {key!r:.80}"
        return MisfitError(f"{what}{place} in {describe(self._key)} does not fit {self._converter.name}: {problem}")

    def _catch_up(self) -> None:
        """A cluster's reads may lag behind other clients' writes, but see all that came before a write of one's own."""
        self._rows.put_many(())

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __bool__(self) -> bool:
        return bool(self._rows)

    def get(self, key: Any, default: Any = None) -> Any:
        flat = self._rows.get(key, MISSING)
        return default if flat is MISSING else self._read(key, flat)

    def get_many(self, keys: Iterable[Any], default: Any = None) -> list[Any]:
        if isinstance(keys, str | bytes):
            raise one_key_for_many()
        keys = list(keys)
        found = zip(keys, self._rows.get_many(keys, MISSING), strict=True)
        return [default if flat is MISSING else self._read(key, flat) for key, flat in found]

    def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        rows = self._rows.scan(start, stop, prefix=prefix, reverse=reverse, limit=limit)
        # Unlike a generator, this goes on after a row that does not fit.
        return starmap(lambda key, flat: (key, self._read(key, flat)), rows)

    def _scan_only(self, yields: int, reverse: bool) -> Iterator[Any]:
        if yields == ONLY_KEYS:
            return reversed(self._rows) if reverse else iter(self._rows)
        return starmap(self._read, self._rows.scan(reverse=reverse))

    def _count(self, start: Any, stop: Any, prefix: Any) -> int:
        return self._rows.count(start, stop, prefix=prefix)

    def expires(self, key: Any) -> datetime | None:
        return self._rows.expires(key)

    def extents(self) -> list[Extent]:
        return self._rows.extents()

    def put(self, key: Any, value: Any, ttl: Ttl = None) -> None:
        self._rows.put(key, self._write(key, value), ttl)

    def put_many(self, pairs: Pairs, ttl: Ttl = None) -> None:
        self._rows.put_many(self._write_each(pairs), ttl)

    def _load(self, pairs: Pairs, ttl: Ttl) -> None:
        self._rows.load(self._write_each(pairs), ttl)

    def to_arrow(self) -> "pyarrow.RecordBatchReader":
        return self._rows.to_arrow()

    def _pairs_in(self, data: ArrowData) -> Iterator[tuple[Any, Any]]:
        return ((key, self._read(key, flat)) for key, flat in super()._pairs_in(data))

    def append(self, value: Any, ttl: Ttl = None) -> int:
        return self._rows.append(self._write(MISSING, value), ttl)

    def touch(self, key: Any, ttl: Ttl = None) -> bool:
        return self._rows.touch(key, ttl)

    def delete(self, key: Any) -> None:
        self._rows.delete(key)

    def __delitem__(self, key: Any) -> None:
        del self._rows[key]

    def delete_many(self, keys: Iterable[Any]) -> None:
        self._rows.delete_many(keys)

    def _delete_range(self, start: Any, stop: Any, prefix: Any) -> None:
        self._rows.delete_range(start, stop, prefix=prefix)

    def clear(self) -> None:
        self._rows.clear()

    def _atomically(self, call: AtomicCall, *arguments: Any) -> Any:
        raise NotImplementedError(f"a typed table must override the method that calls {call.name}")

    def setdefault(self, key: Any, default: Any = None) -> Any:
        # A default that does not fit is no error while the key has a value.
        if (flat := self._rows.get(key, MISSING)) is MISSING:
            flat = self._rows.setdefault(key, self._write(key, default))
        return self._read(key, flat)

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        self._catch_up()
        while (flat := self._rows.get(key, MISSING)) is not MISSING:
            value = self._read_copy(key, flat)
            if self._rows.compare_and_set(key, flat, ABSENT):
                return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        self._catch_up()
        while last := next(self._rows.scan(reverse=True, limit=1), None):
            key, flat = last
            value = self._read_copy(key, flat)
            if self._rows.compare_and_set(key, flat, ABSENT):
                return key, value
        raise KeyError("popitem(): the table is empty")

    def compare_and_set(self, key: Any, expected: Any, value: Any, ttl: Ttl = None) -> bool:
        new = ABSENT if value is ABSENT else self._write(key, value)
        if expected is ABSENT:
            return self._rows.compare_and_set(key, ABSENT, new, ttl)
        ttl = self._checked(ttl)
        self._catch_up()
        while (flat := self._rows.get(key, MISSING)) is not MISSING:
            # The second test is for a class without `==`, and for NaN.
            if (current := self._read_copy(key, flat)) != expected and difference(expected, current):
                break
            if self._rows.compare_and_set(key, flat, new, ttl):
                return True
        return False

    def increment(self, key: Any, by: Any = 1, ttl: Ttl = None) -> Any:
        if self._converter.annotation in (int, float):
            # Any sum of two of these fits too, so the table can add them by itself. Reading raises if the row does not.
            self.get(key)
            return self._read(key, self._rows.increment(key, self._write(key, by), ttl))
        if type(by) not in (int, float, Decimal):
            raise TypeError(f"by must be int, float or Decimal, not {type(by).__name__}")
        ttl = self._checked(ttl)
        self._catch_up()
        while True:
            flat = self._rows.get(key, ABSENT)
            total = by
            if flat is not ABSENT:
                number = self._read_copy(key, flat)
                with localcontext(prec=DECIMAL_DIGITS):
                    total = number + by
            new = self._write(key, total)
            if swap_keeping_expiry(self._rows, key, flat, new, ttl):
                return self._read(key, new)


@scope_of.register(TypedTable)
def _scope_of_typed_table(table: TypedTable) -> Scope | None:
    return scope_of(table._rows)  # noqa: SLF001


@add_to_load.register(TypedTable)
def _add_typed_table_to_load(table: TypedTable, load: Load, pairs: Pairs) -> None:
    add_to_load(table._rows, load, table._write_each(pairs_to_load(table, pairs)))  # noqa: SLF001
