"""What a store should do, in dicts and sorted lists. It shares no code with the engine."""

import copy
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from datetime import datetime
from typing import Any
from uuid import UUID

from keyrange.errors import InvalidInputError, NotFoundError

# In the order in which they sort as elements of a tuple key.
ELEMENT_TYPES = (type(None), bytes, str, int, float, bool, UUID, datetime)
KEY_TYPES = {"bytes": bytes, "str": str, "tuple": tuple}


def key_order(key: Any) -> Any:
    """A sort key that orders as a table does: tuple elements by type first, then by value."""
    if isinstance(key, tuple):
        return tuple((ELEMENT_TYPES.index(type(each)), 0 if each is None else each) for each in key)
    return key


class ModelTable(MutableMapping[Any, Any]):
    """The methods of Table, less `extents`. It checks the type of keys, and no limits."""

    def __init__(self, keys: str = "bytes", values: str = "bytes") -> None:
        self.key_type, self.value_type = keys, values
        self._rows: dict[Any, tuple[Any, Any]] | None = {}

    @property
    def _live(self) -> dict[Any, tuple[Any, Any]]:
        if self._rows is None:
            raise NotFoundError("the table has been dropped")
        return self._rows

    def _order(self, key: Any) -> Any:
        if not isinstance(key, KEY_TYPES[self.key_type]):
            raise TypeError(f"this table's keys are {self.key_type}, not {type(key).__name__}")
        return key_order(key)

    def put(self, key: Any, value: Any) -> None:
        self.put_many([(key, value)])

    def put_many(self, pairs: Iterable[tuple[Any, Any]] | Mapping[Any, Any]) -> None:
        listed = pairs.items() if isinstance(pairs, Mapping) else pairs
        self._live.update({self._order(key): (key, copy.deepcopy(value)) for key, value in listed})

    load = put_many

    def get_many(self, keys: Iterable[Any], default: Any = None) -> list[Any]:
        return [self.get(key, default) for key in keys]

    def delete(self, key: Any) -> None:
        self._live.pop(self._order(key), None)

    def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        rows = [
            (key, copy.deepcopy(value))
            for order, (key, value) in sorted(self._live.items(), key=lambda row: row[0], reverse=reverse)
            if (start is None or self._order(start) <= order)
            and (stop is None or order < self._order(stop))
            and (prefix is None or order[: len(prefix)] == self._order(prefix))
        ]
        return iter(rows[:limit])

    def count(self, start: Any = None, stop: Any = None, *, prefix: Any = None) -> int:
        return len(list(self.scan(start, stop, prefix=prefix)))

    def delete_range(self, start: Any = None, stop: Any = None, *, prefix: Any = None) -> None:
        if start is None and stop is None and prefix is None:
            raise InvalidInputError("delete_range needs start, stop or prefix")
        for key, _ in self.scan(start, stop, prefix=prefix):
            self.delete(key)

    def popitem(self) -> tuple[Any, Any]:
        for key, value in self.scan(reverse=True):
            self.delete(key)
            return key, value
        raise KeyError("popitem(): the table is empty")

    def __getitem__(self, key: Any) -> Any:
        return copy.deepcopy(self._live[self._order(key)][1])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.put(key, value)

    def __delitem__(self, key: Any) -> None:
        del self._live[self._order(key)]

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self.scan())

    def __len__(self) -> int:
        return len(self._live)


class ModelTenant:
    def __init__(self) -> None:
        self._tables: dict[str, ModelTable] = {}

    def table(
        self, name: str, *, keys: str | None = None, values: str | None = None, create: bool = True
    ) -> ModelTable:
        if name not in self._tables and not create:
            raise NotFoundError(f"there is no table {name!r}")
        table = self._tables.setdefault(name, ModelTable(keys or "bytes", values or "bytes"))
        if keys not in (None, table.key_type) or values not in (None, table.value_type):
            raise InvalidInputError(f"table {name!r} has other types")
        return table

    def tables(self) -> list[str]:
        return sorted(self._tables)

    def drop_table(self, name: str) -> None:
        self.table(name, create=False)._rows = None  # noqa: SLF001
        del self._tables[name]

    def snapshot(self) -> "ModelTenant":
        """A deep copy of the tenant. Unlike a real snapshot, it needs no `with`."""
        return copy.deepcopy(self)


class ModelStore:
    def __init__(self) -> None:
        self._tenants: dict[str, ModelTenant] = {}

    def tenant(self, name: str, create: bool = True) -> ModelTenant:
        if not create and name not in self.tenants():
            raise NotFoundError(f"there is no tenant {name!r}")
        return self._tenants.setdefault(name, ModelTenant())

    def tenants(self) -> list[str]:
        return sorted(name for name, tenant in self._tenants.items() if tenant.tables())

    def drop_tenant(self, name: str) -> None:
        tenant = self.tenant(name, create=False)
        for table in tenant.tables():
            tenant.drop_table(table)
