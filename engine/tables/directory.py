"""What every scope shares: finding and making one tenant's tables by name."""

import os
from abc import ABC, abstractmethod

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.meta.names import describe, is_hidden, split_key
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.tables.abstract import AbstractTable
from keyrange.tables.table import Table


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


def require_types(key: bytes, table: AbstractTable, keys: str | None, values: str | None) -> None:
    for option, asked, stored in ("keys", keys, table.key_type), ("values", values, table.value_type):
        if asked not in (None, stored):
            raise InvalidInputError(f"{describe(key)} has {option}={stored!r}, not {asked!r}")


def no_such_table(key: bytes) -> NotFoundError:
    tenant, table = split_key(key)
    return NotFoundError(f"tenant {tenant!r} has no table {table!r}")


def dropped(key: bytes) -> NotFoundError:
    return NotFoundError(f"{describe(key)} has been dropped; this handle stays dead")


def revoked() -> NotFoundError:
    return NotFoundError("the access key has been revoked")


class TableDirectory(ABC):
    """`prefix` starts the keys of the tenant's tables, and `tag` marks its frames in the log."""

    prefix: bytes
    tag: int

    def table(self, name: bytes, keys: str | None, values: str | None, create: bool) -> Table:
        key = self.prefix + name
        wanted = option_index(keys, KEY_TYPES, "keys"), option_index(values, VALUE_TYPES, "values")
        table = self.find(key)
        if table is None:
            if not (create and self.can_create):
                raise no_such_table(key)
            table = self._create(key, *wanted)
        if keys is not None or values is not None:
            require_types(key, table, keys, values)
        return table

    def table_names(self) -> list[str]:
        return sorted(split_key(key)[1] for key in self.table_keys() if not is_hidden(key))

    @abstractmethod
    def drop_table(self, name: bytes) -> None: ...

    @property
    @abstractmethod
    def can_create(self) -> bool: ...

    @abstractmethod
    def find(self, key: bytes) -> Table | None: ...

    @abstractmethod
    def _create(self, key: bytes, keys: int | None, values: int | None) -> Table:
        """Creates the table and returns a handle. If someone else has just created it, the handle is on theirs."""

    @abstractmethod
    def table_keys(self) -> set[bytes]: ...
