"""ModelTable: the methods of a table, over a dict."""

import copy
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from decimal import Decimal
from math import inf
from typing import Any, Self

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.tables.arguments import ABSENT
from keyrange.testing.modeldata import Clock, ModelData, ModelRow, ModelRows, seconds_of
from keyrange.testing.modelkeys import KEY_TYPES, checked_order, interval_of, is_within, key_order, require_bounds

Lifetime = float | timedelta | datetime | None
ModelPairs = Iterable[tuple[Any, Any]] | Mapping[Any, Any]

DEFAULT_OPTIONS = {"key_type": "bytes", "value_type": "bytes", "ttl": None, "compress": False}


def named_options(keys: Any, values: Any, ttl: float | timedelta | None, compress: bool | None) -> dict[str, Any]:
    """Those that are not None, as a table's attributes have them."""
    if not isinstance(values, str | None):
        values = "bytes" if values is bytes else "msgpack"
    kinds = {kind: name for name, kind in KEY_TYPES.items()}
    given = (
        kinds.get(getattr(keys, "__origin__", keys), keys),
        values,
        ttl if ttl is None else seconds_of(ttl),
        compress,
    )
    return {name: each for name, each in zip(DEFAULT_OPTIONS, given, strict=True) if each is not None}


def create_table(data: ModelData, name: str, options: dict[str, Any]) -> None:
    data.tables[name] = rows = ModelRows()
    data.options[rows.id] = DEFAULT_OPTIONS | options


class ModelTable(MutableMapping[Any, Any]):
    """The methods of Table, less `extents` and Arrow. It checks the type of keys, and no limits.

    Values are copied and never encoded, so an instance of a class is one through every handle, and in the changes.
    """

    name: str
    key_type: str
    value_type: str
    ttl: float | None
    compress: bool

    def __init__(
        self,
        keys: Any = "bytes",
        values: Any = "bytes",
        *,
        ttl: float | timedelta | None = None,
        compress: bool = False,
        clock: Clock = None,
    ) -> None:
        create_table(data := ModelData(clock), "", named_options(keys, values, ttl, compress))
        self._attach(data, "")

    @classmethod
    def _of(cls, data: ModelData, name: str) -> Self:
        table = cls.__new__(cls)
        table._attach(data, name)  # noqa: SLF001
        return table

    def _attach(self, data: ModelData, name: str) -> None:
        self._data, self.name, self._id = data, name, data.tables[name].id
        vars(self).update(data.options[self._id])

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_rows" in state:  # A pickle of 0.1.0, in which None stood for a dropped table.
            ModelTable.__init__(self, state["key_type"], state["value_type"])
            if state["_rows"] is None:
                self._data.tables.clear()
            else:
                self.put_many(list(state["_rows"].values()))
        else:
            vars(self).update(state)

    @property
    def _stored(self) -> ModelRows:
        rows = self._data.tables.get(self.name)
        if rows is None or rows.id != self._id:
            raise NotFoundError("the table has been dropped")
        return rows

    def _row(self, key: Any) -> ModelRow | None:
        row = self._stored.by_order.get(checked_order(self.key_type, key))
        return row if row is not None and (row.expires is None or row.is_live(self._data.now())) else None

    def _orders_within(self, start: Any, stop: Any, prefix: Any) -> list[Any]:
        require_bounds(self.key_type, start, stop, prefix)
        bounds = [key_order(each) for each in (start, stop, prefix)]
        return [order for order in self._stored.by_order if is_within(order, *bounds)]

    def _live_rows(self, start: Any = None, stop: Any = None, prefix: Any = None) -> list[ModelRow]:
        rows, now = self._stored.by_order, self._data.now()
        return [rows[order] for order in sorted(self._orders_within(start, stop, prefix)) if rows[order].is_live(now)]

    def _expiry(self, ttl: Lifetime) -> datetime | None:
        if self.ttl is None and ttl is not None:
            raise InvalidInputError("this table was created without a ttl")
        return None if self.ttl is None else self._data.expiry_after(self.ttl if ttl is None else ttl)

    def _store(self, pairs: ModelPairs, ttl: Lifetime) -> list[ModelRow]:
        expires = self._expiry(ttl)
        source: Any = pairs
        listed = ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118
        rows = [ModelRow(key, copy.deepcopy(value), expires) for key, value in listed]
        self._stored.by_order.update({checked_order(self.key_type, row.key): row for row in rows})
        return rows

    def put(self, key: Any, value: Any, ttl: Lifetime = None) -> None:
        self.put_many([(key, value)], ttl)

    def put_many(self, pairs: ModelPairs, ttl: Lifetime = None) -> None:
        with self._data.commit():
            for row in self._store(pairs, ttl):
                self._data.note(self.name, "put", *row)

    def load(self, pairs: ModelPairs, ttl: Lifetime = None) -> None:
        with self._data.commit():
            if self._store(pairs, ttl):
                self._data.note(self.name, "reload")

    def update(self, other: Any = (), /, **named: Any) -> None:
        with self._data.commit(may_fail=bool(named)):
            self.put_many(other)
            self.put_many(named)

    def get_many(self, keys: Iterable[Any], default: Any = None) -> list[Any]:
        return [self.get(key, default) for key in keys]

    def expires(self, key: Any) -> datetime | None:
        return None if (row := self._row(key)) is None else row.expires

    def touch(self, key: Any, ttl: Lifetime = None) -> bool:
        self._expiry(inf if ttl is None else ttl)
        if (row := self._row(key)) is not None:
            self.put(key, row.value, ttl)
        return row is not None

    def increment(self, key: Any, by: Any = 1, ttl: Lifetime = None) -> Any:
        if self.value_type != "msgpack":
            raise TypeError("increment needs a table of msgpack values")
        self._expiry(ttl)
        row = self._row(key)
        if row is not None and (isinstance(row.value, bool) or not isinstance(row.value, int | float | Decimal)):
            raise InvalidInputError(f"the row {key!r} is not a number")
        if row is not None and self.ttl is not None:
            ttl = row.expires or inf
        total = (0 if row is None else row.value) + by
        if isinstance(total, int) and not -(2**63) <= total < 2**64:
            raise InvalidInputError(f"{total} does not fit in 64 bits")
        self.put(key, total, ttl)
        return total

    def compare_and_set(self, key: Any, expected: Any, value: Any, ttl: Lifetime = None) -> bool:
        self._expiry(ttl)
        present = self.get(key, ABSENT)
        # The reprs are for NaN, which is not equal to itself.
        if present != expected and repr(present) != repr(expected):
            return False
        if value is not ABSENT:
            self.put(key, value, ttl)
        elif present is not ABSENT:
            self.delete(key)
        return True

    def append(self, value: Any, ttl: Lifetime = None) -> int:
        if self.key_type != "int":
            raise TypeError("append needs a table of int keys")
        with self._data.commit():
            key: int = max([self._stored.last_appended, *self]) + 1
            self.put(key, value, ttl)
            self._stored.last_appended = key
        return key

    def delete(self, key: Any) -> None:
        self.delete_many([key])

    def delete_many(self, keys: Iterable[Any]) -> None:
        with self._data.commit():
            rows = self._stored.by_order
            for order, key in [(checked_order(self.key_type, key), key) for key in keys]:
                rows.pop(order, None)
                self._data.note(self.name, "delete", key)

    def scan(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        prefix: Any = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        rows = self._live_rows(start, stop, prefix)[:: -1 if reverse else 1][:limit]
        return ((row.key, copy.deepcopy(row.value)) for row in rows)

    def count(self, start: Any = None, stop: Any = None, *, prefix: Any = None) -> int:
        return len(self._live_rows(start, stop, prefix))

    def delete_range(self, start: Any = None, stop: Any = None, *, prefix: Any = None) -> None:
        if start is None and stop is None and prefix is None:
            raise InvalidInputError("delete_range needs start, stop or prefix")
        self._delete_within(start, stop, prefix)

    def clear(self) -> None:
        self._delete_within(None, None, None)

    def _delete_within(self, start: Any, stop: Any, prefix: Any) -> None:
        with self._data.commit():
            for order in self._orders_within(start, stop, prefix):
                del self._stored.by_order[order]
            if (interval := interval_of(start, stop, prefix)) is not None:
                self._data.note(self.name, "delete_range", *interval)

    def popitem(self) -> tuple[Any, Any]:
        for key, value in self.scan(reverse=True):
            self.delete(key)
            return key, value
        raise KeyError("popitem(): the table is empty")

    def __getitem__(self, key: Any) -> Any:
        if (row := self._row(key)) is None:
            raise KeyError(key)
        return copy.deepcopy(row.value)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.put(key, value)

    def __delitem__(self, key: Any) -> None:
        if self._row(key) is None:
            raise KeyError(key)
        self.delete(key)

    def __iter__(self) -> Iterator[Any]:
        return (row.key for row in self._live_rows())

    def __len__(self) -> int:
        return self.count()
