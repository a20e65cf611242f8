"""A generation with the logs that follow it: all that is needed to read the store at some position."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import ref

from xxhash import xxh3_64_intdigest

from keyrange.caches import remember
from keyrange.layers.layer import ExtentLayer, Layer
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.control import Control
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.catalog import Catalog, Generation
from keyrange.meta.rows import CatalogRow, Identity

# How many tables' rows, and how many LoggedTables, one file set remembers.
CACHED_TABLES = 2048

Holder = TypeVar("Holder")


def tenant_tag(prefix: bytes) -> int:
    """What marks a tenant's frames. Two tenants with one tag would only share the cost of replaying them."""
    return xxh3_64_intdigest(prefix) | 1


def apply_listing(identity: Identity | None, listed: bytes | None) -> Identity | None:
    """A table's identity after a log, given the one before it and what `LogIndex.listed` answers for that log."""
    return identity if listed is None else Identity.decode(listed) if listed else None


class FileSet:
    """A generation's files plus the logs after it, oldest first. The last log is the `active` one.

    An `offset` that a method takes is in the active log; the sealed ones before it count whole.
    """

    def __init__(self, catalog: Catalog, control: Control, generation: Generation, logs: Sequence[LogIndex]) -> None:
        self._catalog, self.control = catalog, control
        self.generation = generation
        self.number = generation.manifest.generation
        self.logs = tuple(logs)
        self.active = self.logs[-1]
        self._rows: dict[bytes, CatalogRow | None] = {}
        self._logged_tables: dict[tuple[bytes, int], LoggedTable] = {}
        # The handles bound to this file set, by id(). Python soon reuses a dead handle's id, which keeps this small.
        self._bound: dict[int, tuple[ref[Any], Callable[[Any], None]]] = {}

    def note_bound(self, holder: Holder, unbind: Callable[[Holder], None]) -> None:
        self._bound[id(holder)] = ref(holder), unbind

    def unbind_all(self) -> None:
        with suppress(KeyError):
            while True:
                reference, unbind = self._bound.popitem()[1]
                if (holder := reference()) is not None:
                    unbind(holder)

    def log_ends(self, position: int) -> list[int]:
        """The offset at which each log ends, as of `position`."""
        return [log.log.previous_end for log in self.logs[1:]] + [split_position(position)[1]]

    def row(self, key: bytes, *, known: bool = False) -> CatalogRow | None:
        """A table's row in this generation, whatever the logs have done to it since.

        For a table that is `known` from an earlier generation it comes from the trailers, which is faster than
        Table.meta.
        """
        cached = self._rows.get(key, False)
        if not isinstance(cached, bool):
            return cached
        row = self.generation.listed_row(key) if known else self._catalog.row(self.generation, key)
        return remember(self._rows, key, row, CACHED_TABLES)

    def identity(self, key: bytes, tag: int, offset: int) -> Identity | None:
        """The identity of the table `key` at `offset`, or None if there is no such table then."""
        for log in reversed(self.logs):
            listed = log.listed(tag, key, offset if log is self.active else EVERYTHING)
            if listed is not None:
                return apply_listing(None, listed)
        row = self.row(key)
        return None if row is None else row.identity

    def table_keys(self, prefix: bytes, offset: int) -> set[bytes]:
        """The keys of the tables that exist at `offset`: the tenant's with this prefix, or all for an empty prefix."""
        keys = self.generation.table_keys(prefix)
        tag = tenant_tag(prefix) if prefix else None
        for log in self.logs:
            apply_changes(keys, log.directory_changes(tag, offset if log is self.active else EVERYTHING), prefix)
        return keys

    def row_with_id(self, key: bytes, table_id: int) -> CatalogRow | None:
        """The table's row, unless the files have none or have that of an earlier table with the same key."""
        row = self.row(key)
        return row if row is not None and row.identity.id == table_id else None

    def logged_table(self, key: bytes, tag: int, table_id: int) -> LoggedTable:
        """The table's memtable in the active log, over its memtables in the sealed logs and its extents."""
        logged = self._logged_tables.get((key, table_id))
        if logged is None:
            row = self.row_with_id(key, table_id)
            extents = None
            for extent in reversed(row.extents if row else ()):
                found = self.generation.range(key, extent)
                if found.rows or found.tombstones or found.masks:
                    extents = ExtentLayer(found, extents)
            below: Layer | None = extents
            for log in self.logs[:-1]:
                below = LoggedTable(log, tag, table_id, below).at(EVERYTHING).first()
            logged = LoggedTable(self.active, tag, table_id, below)
            remember(self._logged_tables, (key, table_id), logged, CACHED_TABLES)
        return logged


def apply_changes(keys: set[bytes], changes: dict[bytes, bytes], prefix: bytes) -> None:
    """Updates a set of table keys with those of `LogIndex.directory_changes` that start with `prefix`."""
    for key, identity in changes.items():
        if key.startswith(prefix):
            (keys.add if identity else keys.discard)(key)
