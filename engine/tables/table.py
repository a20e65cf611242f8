"""Table: a sorted mapping. Its fast methods are in handle.pyx."""

from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.log.batch import Batch
from keyrange.meta.names import describe
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.tables.handle import Handle

if TYPE_CHECKING:
    from keyrange.tables.live import LiveScope
    from keyrange.tables.loading import Load

Result = TypeVar("Result")
Pairs = Iterable[tuple[Any, Any]] | Mapping[Any, Any]

KEYS, VALUES = 1, 2
MISSING: Any = object()


class TableScope(Protocol):
    """What a handle needs of the tenant, snapshot or transaction that it came from."""

    def bind(self, table: "Table") -> Binding: ...
    def commit(self, table: "Table", batch: Batch) -> None: ...
    def atomically(self, table: "Table", function: Callable[["Table"], Result]) -> Result: ...
    def for_loading(self) -> "LiveScope": ...
    def extents(self, table: "Table") -> list[Extent]: ...


class Table(Handle, MutableMapping[Any, Any]):
    """One tenant's table, in key order. Threads may share it, and it keeps working after a fork."""

    __slots__ = ("_identity",)
    _scope: TableScope

    def __init__(self, scope: TableScope, key: bytes, tag: int, identity: Identity, *, live: bool = False) -> None:
        Handle.__init__(self, scope, key, tag, identity, live)
        self._identity = identity

    @property
    def name(self) -> str:
        return self._key[1 + self._key[0] :].decode(errors="replace")

    @property
    def key_type(self) -> str:
        return KEY_TYPES[self._identity.keys]

    @property
    def value_type(self) -> str:
        return VALUE_TYPES[self._identity.values]

    def count(self, start: Any = None, stop: Any = None, *, prefix: Any = None) -> int:
        """The exact number of keys within the bounds. Costs a lookup for each not yet compacted."""
        return self._measure(start, stop, prefix)[0]

    def load(self, pairs: Pairs) -> None:
        """Writes any number of pairs straight to a segment: any order, last wins, all or nothing."""
        with self._scope.for_loading().loading() as load:
            self._add_to(load, pairs)

    def _add_to(self, load: "Load", pairs: Pairs) -> None:
        self._scope.for_loading().add_to(load, self, pairs)

    def extents(self) -> list[Extent]:
        """Where Table.meta says this table is, newest first. Writes still in the log are in none."""
        return self._scope.extents(self)

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        """Removes `key` and returns its value, atomically."""

        def take(table: Table) -> Any:
            value = table.get(key, MISSING)
            if value is not MISSING:
                table.delete(key)
            return value

        value = self._scope.atomically(self, take)
        if value is MISSING and default is MISSING:
            raise KeyError(key)
        return default if value is MISSING else value

    def popitem(self) -> tuple[Any, Any]:
        """Removes and returns the last pair, atomically."""

        def take(table: Table) -> tuple[Any, Any] | None:
            pair = next(table.scan(reverse=True, limit=1), None)
            if pair is not None:
                table.delete(pair[0])
            return pair

        pair = self._scope.atomically(self, take)
        if pair is None:
            raise KeyError("popitem(): the table is empty")
        return pair

    def setdefault(self, key: Any, default: Any = None) -> Any:
        """The value of `key`, after storing `default` if it had none; atomically."""

        def fill(table: Table) -> Any:
            value = table.get(key, MISSING)
            if value is MISSING:
                table.put(key, default)
                return default
            return value

        return self._scope.atomically(self, fill)

    def update(self, other: Any = (), /, **named: Any) -> None:
        """As a dict's, in one atomic batch."""
        self.put_many(dict(other, **named) if named else other)

    def clear(self) -> None:
        self._delete_range(None, None, None)

    def items(self) -> "Items":
        return Items(self)

    def values(self) -> "Values":
        return Values(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.put(key, value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[Any]:
        return self._scan_parts(KEYS, False)

    def __reversed__(self) -> Iterator[Any]:
        return self._scan_parts(KEYS, True)

    def __len__(self) -> int:
        return self._measure(None, None, None)[0]

    def __bool__(self) -> bool:
        return next(iter(self), MISSING) is not MISSING

    def __repr__(self) -> str:
        return f"<Table: {describe(self._key)}>"


class Items(ItemsView[Any, Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping.scan()

    def __reversed__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping.scan(reverse=True)


class Values(ValuesView[Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[Any]:
        return self._mapping._scan_parts(VALUES, False)

    def __reversed__(self) -> Iterator[Any]:
        return self._mapping._scan_parts(VALUES, True)

    def __contains__(self, value: object) -> bool:
        return value in iter(self)
