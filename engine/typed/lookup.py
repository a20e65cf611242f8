"""`table()`, for every kind of tenant: the types that checkers infer from it, and what it does with a class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Never, TypeAlias, TypedDict, Unpack, get_origin, overload

from keyrange.host.forks import Unforkable
from keyrange.tables.arguments import V
from keyrange.tables.table import Table

if TYPE_CHECKING:
    from uuid import UUID

    from typing_extensions import TypeVar

    Key = TypeVar("Key", bound=bytes | str | int | UUID | tuple[Any, ...], default=Any)
    # An argument that is no class leaves the type variable at its default, Any.
    Keys: TypeAlias = type[Key] | str | None
    Values: TypeAlias = type[V] | str | None

    class Rest(TypedDict, total=False):
        create: bool
        ttl: float | timedelta | None
        compress: bool | None


@cache
def _typed() -> Any:
    """Imported on first use, so that a program without typed tables does not import msgspec."""
    with Unforkable():
        from keyrange.typed.converter import converter_for
        from keyrange.typed.table import TypedTable

    return converter_for, TypedTable


class TableLookup(ABC):
    # Only an argument of type Any matches these two. pyright would otherwise take it for the first literal below.
    @overload
    def table(self, name: str, *, keys: Never, values: object = None, **rest: Unpack[Rest]) -> Table: ...
    @overload
    def table(self, name: str, *, keys: object = None, values: Never, **rest: Unpack[Rest]) -> Table: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["bytes"], values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[bytes, bytes]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["str"], values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[str, bytes]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["int"], values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[int, bytes]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["uuid"], values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[UUID, bytes]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["tuple"], values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[tuple[Any, ...], bytes]: ...
    @overload
    def table(  # type: ignore[overload-overlap]
        self, name: str, *, keys: Keys[Key] = None, values: Literal["bytes"], **rest: Unpack[Rest]
    ) -> Table[Key, bytes]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["bytes"], values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[bytes, V]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["str"], values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[str, V]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["int"], values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[int, V]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["uuid"], values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[UUID, V]: ...
    @overload
    def table(
        self, name: str, *, keys: Literal["tuple"], values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[tuple[Any, ...], V]: ...
    @overload
    def table(
        self, name: str, *, keys: Keys[Key] = None, values: Values[V] = None, **rest: Unpack[Rest]
    ) -> Table[Key, V]: ...
    # mypy comes here if the result is annotated with another class, and would find no fault in the next.
    @overload
    def table(self, name: str, *, keys: Keys[Key] = None, values: type, **rest: Unpack[Rest]) -> Table[Key, object]: ...
    # This is for what no type variable can stand for, such as a union or `Annotated[int, ...]`.
    @overload
    def table(self, name: str, *, keys: Keys[Key] = None, values: object, **rest: Unpack[Rest]) -> Table[Key, Any]: ...
    # The options are meant to be named. Making them keyword-only would cost every lookup a tenth of its time.
    def table(
        self,
        name: str,
        keys: Any = None,
        values: Any = None,
        create: bool = True,
        ttl: float | timedelta | None = None,
        compress: bool | None = None,
    ) -> Table:
        """Opens a table, or creates it with these types and options. Naming others than it has is an error.

        `keys` is "bytes", "str", "tuple", "int" or "uuid", or that class. `values` is "bytes", "msgpack", or a class or
        annotation that this handle converts msgpack values to and from. With `ttl`, rows expire after that many
        seconds, or for `math.inf` when they are told to.
        """
        return self._table(name, keys, values, create, ttl, compress)

    def _table(self, name: str, keys: Any, values: Any, create: bool, ttl: Any, compress: Any) -> Table:
        """A local tenant overrides this with a shortcut for the calls that name no annotation."""
        return self._annotated_table(name, keys, values, create, ttl, compress)

    def _annotated_table(self, name: str, keys: Any, values: Any, *rest: Any) -> Table:
        # The elements of `tuple[str, int]` are for type checkers alone.
        keys = get_origin(keys) or keys
        if values is None or values is bytes or isinstance(values, str):
            return self._stored_table(name, keys, "bytes" if values is bytes else values, *rest)
        converter_for, typed_table = _typed()
        # An unsupported class is refused here, before a table is created for it.
        converter = converter_for(values)
        table: Table = typed_table(self._stored_table(name, keys, "msgpack", *rest), converter)
        return table

    @abstractmethod
    def _stored_table(self, name: str, keys: Any, values: Any, create: bool, ttl: Any, compress: Any) -> Table:
        """Opens or creates a table by the types that are stored."""
