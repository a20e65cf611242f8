"""Table: a table of a store on this machine. Its fast methods are in handle.pyx, the derived ones in abstract.py."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, Never, Protocol, TypeVar, overload

from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.log.batch import Batch
from keyrange.tables.abstract import AbstractTable, Bound, Default, PairsOf
from keyrange.tables.arguments import K, Pairs, Ttl, V
from keyrange.tables.atomic import AtomicCall
from keyrange.tables.handle import Handle

Result = TypeVar("Result")


class TableScope(Protocol):
    """What a handle needs of the tenant, snapshot or transaction that it came from."""

    def bind(self, table: "Table") -> Binding:
        """Finds the table's layers, when the handle has no binding or an outdated one."""

    def commit(self, table: "Table", batch: Batch) -> None:
        """Takes a write that the handle may not or could not append by itself."""

    def atomically(self, table: "Table", function: Callable[["Table"], Result]) -> Result:
        """Calls `function` with a handle on the same table inside a transaction."""

    def load(self, table: "Table", pairs: Pairs, ttl: Ttl) -> None: ...

    def extents(self, table: "Table") -> list[Extent]: ...


class Table(Handle, AbstractTable[K, V]):
    """One tenant's table, in key order. Threads may share it, and it keeps working after a fork."""

    __slots__ = ()
    _scope: TableScope

    if TYPE_CHECKING:
        # Handle implements these abstract methods, but a compiled class cannot be generic.
        @overload
        def get_many(self: "Table[K, Never]", keys: Iterable[K], default: Any = None) -> list[Any]: ...
        @overload
        def get_many(self, keys: Iterable[K]) -> list[V | None]: ...
        @overload
        def get_many(self, keys: Iterable[K], default: Default) -> list[V | Default]: ...
        def get_many(self, keys: Iterable[K], default: Any = None) -> list[Any]: ...
        def scan(
            self,
            start: Bound[K] = None,
            stop: Bound[K] = None,
            *,
            prefix: Bound[K] = None,
            reverse: bool = False,
            limit: int | None = None,
        ) -> Iterator[tuple[K, V]]: ...
        def expires(self, key: K) -> datetime | None: ...
        def put_many(self, pairs: PairsOf[K, V], ttl: Ttl = None) -> None: ...
        def delete(self, key: K) -> None: ...
        def delete_many(self, keys: Iterable[K]) -> None: ...

    def increment(self, key: K, by: V | int = 1, ttl: Ttl = None) -> V:
        total: Any = self._add_directly(key, by, ttl)
        return super().increment(key, by, ttl) if total is None else total

    def _load(self, pairs: PairsOf[K, V], ttl: Ttl) -> None:
        self._scope.load(self, pairs, ttl)

    def extents(self) -> list[Extent]:
        return self._scope.extents(self)

    def _atomically(self, call: AtomicCall, *arguments: Any) -> Any:
        return self._scope.atomically(self, lambda inside: call.function(inside, *arguments))
