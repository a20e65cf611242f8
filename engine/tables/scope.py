"""What a tenant, a snapshot and a transaction share: finding and making that one tenant's tables."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.meta.names import describe, is_hidden, split_key
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.tables.table import Result, Table

if TYPE_CHECKING:
    from keyrange.tables.live import LiveScope
    from keyrange.tables.snapshot import SnapshotScope
    from keyrange.tables.transaction import TransactionScope


def option_index(value: str | None, choices: tuple[str, ...], name: str) -> int | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"{name} must be str, not {type(value).__name__}")
    if value not in choices:
        raise InvalidInputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def new_identity(keys: int | None, values: int | None) -> Identity:
    # The low bit keeps the id from being 0, which is the directory's.
    return Identity(int.from_bytes(os.urandom(8)) | 1, keys or 0, values or 0)


def require_types(table: Table, keys: str | None, values: str | None) -> None:
    for option, asked, stored in ("keys", keys, table.key_type), ("values", values, table.value_type):
        if asked not in (None, stored):
            raise InvalidInputError(f"{describe(table._key)} has {option}={stored!r}, not {asked!r}")


def no_such_table(key: bytes) -> NotFoundError:
    tenant, table = split_key(key)
    return NotFoundError(f"tenant {tenant!r} has no table {table!r}")


def dropped(key: bytes) -> NotFoundError:
    return NotFoundError(f"{describe(key)} has been dropped; this handle stays dead")


class Scope(ABC):
    prefix: bytes
    tag: int

    def table(self, name: bytes, keys: str | None, values: str | None, create: bool) -> Table:
        key = self.prefix + name
        wanted = option_index(keys, KEY_TYPES, "keys"), option_index(values, VALUE_TYPES, "values")
        table = self.find(key)
        if table is None:
            if not (create and self.can_create):
                raise no_such_table(key)
            table = self.create(key, new_identity(*wanted))
        require_types(table, keys, values)
        return table

    def drop_table(self, name: bytes) -> None:
        def drop(scope: "TransactionScope") -> None:
            if scope.identity(self.prefix + name) is None:
                raise no_such_table(self.prefix + name)
            scope.drop([self.prefix + name])

        self.atomic(drop)

    def table_names(self) -> list[str]:
        return sorted(split_key(key)[1] for key in self.table_keys() if not is_hidden(key))

    @abstractmethod
    def snapshot(self) -> "SnapshotScope":
        """What a read that starts now sees."""

    @abstractmethod
    def atomic(self, function: Callable[["TransactionScope"], Result]) -> Result:
        """Runs a write of several steps: in a transaction of its own, unless this is one."""

    @abstractmethod
    def for_loading(self) -> "LiveScope":
        """Raises unless a load is allowed here."""

    @property
    @abstractmethod
    def can_create(self) -> bool: ...

    @abstractmethod
    def find(self, key: bytes) -> Table | None: ...

    @abstractmethod
    def create(self, key: bytes, identity: Identity) -> Table:
        """Or returns the table that someone else has just made."""

    @abstractmethod
    def table_keys(self) -> set[bytes]: ...
