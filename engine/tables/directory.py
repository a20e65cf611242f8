"""What every scope shares: finding and making one tenant's tables by name."""

import os
from abc import ABC, abstractmethod
from datetime import timedelta

from keyrange.errors import NotFoundError
from keyrange.meta.names import describe, is_hidden, split_key
from keyrange.meta.rows import Identity
from keyrange.tables.arguments import Options, options_of
from keyrange.tables.handle import table_has, table_identity
from keyrange.tables.table import Table


def new_id() -> int:
    # The low bit keeps the id from being 0, which is the directory's.
    return int.from_bytes(os.urandom(8)) | 1


def new_identity(keys: int | None, values: int | None) -> Identity:
    return Identity(new_id(), keys or 0, values or 0)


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

    def table(
        self,
        name: bytes,
        keys: object,
        values: object,
        create: bool,
        ttl: float | timedelta | None = None,
        compress: bool | None = None,
    ) -> Table:
        key = self.prefix + name
        wanted = options_of(keys, values, ttl, compress)
        table = self.find(key)
        if table is None:
            if not (create and self.can_create):
                raise no_such_table(key)
            table = self._create(key, wanted)
        if not table_has(table, keys, values, ttl, compress):
            wanted.require(key, table_identity(table))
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
    def _create(self, key: bytes, options: Options) -> Table:
        """Creates the table and returns a handle. If someone else has just created it, the handle is on theirs."""

    @abstractmethod
    def table_keys(self) -> set[bytes]: ...
