"""AbstractTable: every method of a table, written once over the few that each kind of store must supply.

A new method is added here. One that must read and write atomically also gets a function at the end of this file, which
local stores and the nodes of a cluster then both know.
"""

from abc import abstractmethod
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from datetime import datetime
from itertools import chain
from math import inf
from typing import TYPE_CHECKING, Any, Never, TypeAlias, TypeVar, overload

from keyrange.arrow import ArrowData, is_arrow, needing_arrow
from keyrange.checks import misfit, seconds_in, without_expiry
from keyrange.encoding.codec import Codec, as_pairs, pack_value
from keyrange.encoding.tuples import in_utc
from keyrange.errors import InvalidInputError
from keyrange.keyfile import Extent
from keyrange.layers.scan import ONLY_KEYS, ONLY_VALUES
from keyrange.meta.names import describe
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.tables.appending import append_to
from keyrange.tables.arguments import ABSENT, Absent, K, Pairs, Ttl, V
from keyrange.tables.atomic import MISSING, AtomicCall, Role, atomic_call

if TYPE_CHECKING:
    import pyarrow
    from _typeshed import SupportsKeysAndGetItem

__all__ = ["ATOMIC_CALLS", "AbstractTable", "Pairs", "Ttl"]

Default = TypeVar("Default")
PairsOf: TypeAlias = Iterable[tuple[K, V]] | Mapping[K, V]
# A bound of a tuple key may have fewer elements than the keys.
Bound: TypeAlias = K | tuple[Any, ...] | None


class AbstractTable(MutableMapping[K, V]):
    """One tenant's table, in key order, on any kind of store. Threads may share it, and it works after a fork."""

    __slots__ = ()
    # The tenant's prefix followed by the table's name.
    _key: bytes
    _identity: Identity

    # Only a table of Any values matches an overload for `Never`. Its results are Any, and need no test for None.
    @overload
    def get_many(self: "AbstractTable[K, Never]", keys: Iterable[K], default: Any = None) -> list[Any]: ...
    @overload
    def get_many(self, keys: Iterable[K]) -> list[V | None]: ...
    @overload
    def get_many(self, keys: Iterable[K], default: Default) -> list[V | Default]: ...
    @abstractmethod
    def get_many(self, keys: Iterable[K], default: Any = None) -> list[Any]:
        """The values in the order asked, all from one moment. Faster than `get` for each key."""

    @abstractmethod
    def scan(
        self,
        start: Bound[K] = None,
        stop: Bound[K] = None,
        *,
        prefix: Bound[K] = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[K, V]]:
        """Iterates over (key, value) for `start <= key < stop`, as the table is at this call."""

    @abstractmethod
    def put_many(self, pairs: PairsOf[K, V], ttl: Ttl = None) -> None:
        """Stores (key, value) pairs, or a mapping's items, as one atomic batch."""

    @abstractmethod
    def delete(self, key: K) -> None:
        """Removes `key`. It is no error if it is missing."""

    @abstractmethod
    def delete_many(self, keys: Iterable[K]) -> None:
        """Removes the keys as one atomic batch. It is no error if some are missing."""

    @abstractmethod
    def expires(self, key: K) -> datetime | None:
        """When the row expires, in UTC. None if it never does, or there is no such row."""

    @abstractmethod
    def _load(self, pairs: PairsOf[K, V], ttl: Ttl) -> None: ...

    @abstractmethod
    def extents(self) -> list[Extent]:
        """Where Table.meta says this table is, newest first. Writes still in the log are in none."""

    @abstractmethod
    def _count(self, start: Any, stop: Any, prefix: Any) -> int: ...

    @abstractmethod
    def _delete_range(self, start: Any, stop: Any, prefix: Any) -> None:
        """Deletes the keys within the bounds. Without any bound, it empties the table."""

    @abstractmethod
    def _scan_only(self, yields: int, reverse: bool) -> Iterator[Any]:
        """Iterates over the whole table's keys or values, as `yields` is ONLY_KEYS or ONLY_VALUES."""

    @abstractmethod
    def _atomically(self, call: AtomicCall, *arguments: Any) -> Any: ...

    @property
    def name(self) -> str:
        return self._key[1 + self._key[0] :].decode(errors="replace")

    @property
    def key_type(self) -> str:
        return KEY_TYPES[self._identity.keys]

    @property
    def value_type(self) -> str:
        return VALUE_TYPES[self._identity.values]

    @property
    def ttl(self) -> float | None:
        """The seconds that a row lives unless it is given others. None if the table's rows cannot expire."""
        return self._identity.ttl

    @property
    def compress(self) -> bool:
        return self._identity.compress

    def _checked(self, ttl: Ttl) -> float | datetime | None:
        """`ttl` in a form that can be sent to a cluster's node."""
        if ttl is None:
            return None
        if self.ttl is None:
            raise without_expiry()
        return in_utc(ttl) if isinstance(ttl, datetime) else seconds_in(ttl, "ttl")

    @overload
    def get(self: "AbstractTable[K, Never]", key: K, default: Any = None) -> Any: ...
    @overload
    def get(self, key: K) -> V | None: ...
    @overload
    def get(self, key: K, default: Default) -> V | Default: ...
    def get(self, key: K, default: Any = None) -> Any:
        """The value of `key`, or `default`."""
        return self.get_many([key], default)[0]

    def put(self, key: K, value: V, ttl: Ttl = None) -> None:
        """Stores `value` under `key`, for `ttl` or else the table's. The old value is not looked up."""
        self.put_many([(key, value)], ttl)

    def load(self, pairs: PairsOf[K, V] | ArrowData, ttl: Ttl = None) -> None:
        """Writes any number of pairs straight to a segment: any order, last wins, all or nothing.

        They may come as Arrow data with the columns `key` and `value`.
        """
        self._load(pairs_to_load(self, pairs), ttl)

    def to_arrow(self) -> "pyarrow.RecordBatchReader":
        """The columns `key` and `value` in batches, as the table is at this call.

        A table of int keys or msgpack values is first read once for their types.
        """
        with needing_arrow():
            from keyrange.arrow.pairs import to_arrow
        return to_arrow(self.scan, self.key_type, self.value_type)

    def _pairs_in(self, data: ArrowData) -> Iterator[tuple[Any, Any]]:
        with needing_arrow():
            from keyrange.arrow.pairs import from_arrow
        return from_arrow(data, self.key_type, self.value_type)

    def touch(self, key: K, ttl: Ttl = None) -> bool:
        """Has the row live for `ttl` from now, or else for the table's. Returns whether there was one."""
        if self.ttl is None:
            raise without_expiry()
        return bool(self._atomically(_touch_row, key, self._checked(ttl)))

    def increment(self, key: K, by: V | int = 1, ttl: Ttl = None) -> V:
        """Adds to a number, atomically, and returns the sum. A missing key counts as 0.

        `ttl` is for a row that this call creates. One that exists keeps its expiry.
        """
        if self.value_type != "msgpack":
            raise TypeError(f"this table's values are bytes; increment needs one with values={'msgpack'!r}")
        if type(by) not in (int, float):
            raise TypeError(f"by must be int or float, not {type(by).__name__}")
        if type(by) is int and by.bit_length() > 65:
            raise InvalidInputError(f"by: {misfit(by, 'an integer of 64 bits')}")
        total: V = self._atomically(_add_to_row, key, by, self._checked(ttl))
        return total

    def compare_and_set(self, key: K, expected: V | Absent, value: V | Absent, ttl: Ttl = None) -> bool:
        """Stores `value` if the row equals `expected`, atomically, and returns whether it did.

        ABSENT stands for no row, on either side.
        """
        sides = [MISSING if each is ABSENT else each for each in (expected, value)]
        # A value that could not be stored is refused whatever the row holds.
        for side in sides:
            Role.VALUE.encode(Codec(0, self._identity.values), side)
        return bool(self._atomically(_swap_row, key, *sides, self._checked(ttl), False))

    def append(self: "AbstractTable[int, V]", value: V, ttl: Ttl = None) -> int:
        """Stores `value` under a new int key, and returns that. They start at 1, rise, and are never given twice."""
        if self.key_type != "int":
            raise TypeError(f"this table's keys are {self.key_type}; append needs one with keys={'int'!r}")
        return int(self._atomically(_append_row, value, self._checked(ttl)))

    def count(self, start: Bound[K] = None, stop: Bound[K] = None, *, prefix: Bound[K] = None) -> int:
        """The exact number of keys within the bounds. Costs a lookup for each key not yet compacted."""
        return self._count(start, stop, prefix)

    def delete_range(self, start: Bound[K] = None, stop: Bound[K] = None, *, prefix: Bound[K] = None) -> None:
        """Removes every key within the bounds, without visiting the rows. At least one bound must be given."""
        if start is None and stop is None and prefix is None:
            raise InvalidInputError("delete_range needs start, stop or prefix; clear() empties the table")
        self._delete_range(start, stop, prefix)

    @overload
    def pop(self: "AbstractTable[K, Never]", key: K, default: Any = ...) -> Any: ...
    @overload
    def pop(self, key: K) -> V: ...
    @overload
    def pop(self, key: K, default: Default) -> V | Default: ...
    def pop(self, key: K, default: Any = MISSING) -> Any:
        """Removes `key` and returns its value, atomically."""
        value = self._atomically(_pop_row, key)
        if value is MISSING and default is MISSING:
            raise KeyError(key)
        return default if value is MISSING else value

    def popitem(self) -> tuple[K, V]:
        """Removes and returns the last pair, atomically."""
        pair: tuple[K, V] = self._atomically(_pop_last)
        if pair is MISSING:
            raise KeyError("popitem(): the table is empty")
        return pair

    @overload
    def setdefault(self: "AbstractTable[K, Never]", key: K, default: Any = None) -> Any: ...
    @overload
    def setdefault(self, key: K, default: V) -> V: ...
    def setdefault(self, key: K, default: Any = None) -> Any:
        """The value of `key`, after storing `default` if it had none; atomically."""
        value = self._atomically(_fill_row, key, default)
        return default if value is MISSING else value

    @overload
    def update(self: "AbstractTable[K, Never]", other: Any = (), /, **named: Any) -> None: ...
    @overload
    def update(self, other: "Iterable[tuple[K, V]] | SupportsKeysAndGetItem[K, V]" = (), /, **named: V) -> None: ...
    def update(self, other: Any = (), /, **named: Any) -> None:
        """As a dict's, in one atomic batch."""
        pairs: Any = chain(as_pairs(other), named.items()) if named else other
        self.put_many(pairs)

    def clear(self) -> None:
        self._delete_range(None, None, None)

    def items(self) -> "Items[K, V]":
        return Items(self)

    def values(self) -> "Values[V]":
        return Values(self, self._scan_only)

    def __getitem__(self, key: K) -> V:
        value: V = self.get(key, MISSING)
        if value is MISSING:
            raise KeyError(key)
        return value

    def __setitem__(self, key: K, value: V) -> None:
        self.put(key, value)

    def __delitem__(self, key: K) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[K]:
        return self._scan_only(ONLY_KEYS, False)

    def __reversed__(self) -> Iterator[K]:
        return self._scan_only(ONLY_KEYS, True)

    def __len__(self) -> int:
        return self._count(None, None, None)

    def __bool__(self) -> bool:
        return next(iter(self), MISSING) is not MISSING

    def __repr__(self) -> str:
        return f"<Table: {describe(self._key)}>"


def key_and_identity(table: AbstractTable) -> tuple[bytes, Identity]:
    """For a handle that wraps this one. It is not a method, so that users do not see it."""
    return table._key, table._identity  # noqa: SLF001


def pairs_to_load(table: AbstractTable, given: Any) -> Any:
    """Arrow data as the table's pairs, and anything else as it is."""
    return table._pairs_in(given) if is_arrow(given) else given  # noqa: SLF001


class Items(ItemsView[K, V]):
    _mapping: AbstractTable[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return self._mapping.scan()

    def __reversed__(self) -> Iterator[tuple[K, V]]:
        return self._mapping.scan(reverse=True)


class Values(ValuesView[V]):
    def __init__(self, table: AbstractTable, scan_only: Callable[[int, bool], Iterator[Any]]) -> None:
        super().__init__(table)
        self._scan_only = scan_only

    def __iter__(self) -> Iterator[V]:
        return self._scan_only(ONLY_VALUES, False)

    def __reversed__(self) -> Iterator[V]:
        return self._scan_only(ONLY_VALUES, True)

    def __contains__(self, value: object) -> bool:
        values: Iterator[object] = iter(self)
        return value in values


ATOMIC_CALLS: list[AtomicCall] = []


@atomic_call(ATOMIC_CALLS, "pop_row", Role.KEY, gives=Role.VALUE, opaque=True)
def _pop_row(table: AbstractTable, key: Any) -> Any:
    value = table.get(key, MISSING)
    if value is not MISSING:
        table.delete(key)
    return value


@atomic_call(ATOMIC_CALLS, "pop_last", gives=Role.PAIR, opaque=True)
def _pop_last(table: AbstractTable) -> Any:
    pair = next(table.scan(reverse=True, limit=1), MISSING)
    if pair is not MISSING:
        table.delete(pair[0])
    return pair


@atomic_call(ATOMIC_CALLS, "fill_row", Role.KEY, Role.VALUE, gives=Role.VALUE, opaque=True)
def _fill_row(table: AbstractTable, key: Any, default: Any) -> Any:
    """Stores `default` if the key has no value. Returns the value that it had before, or MISSING."""
    value = table.get(key, MISSING)
    if value is MISSING:
        table.put(key, default)
    return value


@atomic_call(ATOMIC_CALLS, "touch_row", Role.KEY, Role.PLAIN, gives=Role.PLAIN, opaque=True)
def _touch_row(table: AbstractTable, key: Any, ttl: Ttl) -> bool:
    if (value := table.get(key, MISSING)) is not MISSING:
        table.put(key, value, ttl)
    return value is not MISSING


@atomic_call(ATOMIC_CALLS, "add_to_row", Role.KEY, Role.PLAIN, Role.PLAIN, gives=Role.PLAIN)
def _add_to_row(table: AbstractTable, key: Any, by: float, ttl: Ttl) -> float:
    if (value := table.get(key, MISSING)) is MISSING:
        value = 0
    elif type(value) not in (int, float):
        raise InvalidInputError(f"the row {key!r:.80} cannot be incremented: {misfit(value, 'a number')}")
    else:
        ttl = _own_expiry(table, key)
    total: float = value + by
    table.put(key, total, ttl)
    return total


@atomic_call(ATOMIC_CALLS, "swap_row", Role.KEY, Role.VALUE, Role.VALUE, Role.PLAIN, Role.PLAIN, gives=Role.PLAIN)
def _swap_row(table: AbstractTable, key: Any, expected: Any, value: Any, ttl: Ttl, keeps_expiry: bool) -> bool:
    stored = table.get(key, MISSING)
    # NaN is not equal to itself, and a row that holds one could never be replaced.
    if stored != expected and (stored is MISSING or expected is MISSING or not _pack_alike(stored, expected)):
        return False
    if value is not MISSING:
        table.put(key, value, _own_expiry(table, key) if keeps_expiry and stored is not MISSING else ttl)
    elif stored is not MISSING:
        table.delete(key)
    return True


def swap_keeping_expiry(table: AbstractTable, key: Any, expected: Any, value: Any, ttl: Ttl) -> bool:
    """As `compare_and_set`, but `ttl` is only for a row that it creates, as in `increment`."""
    expected = MISSING if expected is ABSENT else expected
    return bool(table._atomically(_swap_row, key, expected, value, ttl, True))  # noqa: SLF001


def _own_expiry(table: AbstractTable, key: Any) -> Ttl:
    """The `ttl` that leaves a row's expiry as it is."""
    return None if table.ttl is None else table.expires(key) or inf


def _pack_alike(one: Any, other: Any) -> bool:
    return type(one) in (float, list, dict) and pack_value(one) == pack_value(other)


@atomic_call(ATOMIC_CALLS, "append_row", Role.VALUE, Role.PLAIN, gives=Role.PLAIN)
def _append_row(table: AbstractTable, value: Any, ttl: Ttl) -> int:
    return append_to(table, value, ttl)
