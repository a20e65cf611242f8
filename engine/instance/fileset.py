"""A generation with the logs that follow it: all that is needed to read the store at some position."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import ref

from xxhash import xxh3_64_intdigest

from keyrange.caches import remember
from keyrange.instance.loads import loaded_layers
from keyrange.instance.stored import StoredTable
from keyrange.keyfile import Extent
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.control import Control
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.catalog import Catalog
from keyrange.meta.generation import Generation
from keyrange.meta.rows import CatalogRow, Identity
from keyrange.meta.storefile import StoreFile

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

    An `offset` that a method takes is in the active log; the sealed ones before it count whole. `loads` has, by the
    number of a log, the files of a load that lies just before it.
    """

    def __init__(
        self,
        catalog: Catalog,
        control: Control,
        generation: Generation,
        logs: Sequence[LogIndex],
        loads: Mapping[int, Sequence[StoreFile]],
    ) -> None:
        self._catalog, self.control = catalog, control
        self.generation = generation
        self.number = generation.manifest.generation
        self.logs, self.loads = tuple(logs), loads
        self.active = self.logs[-1]
        self._rows: dict[bytes, CatalogRow | None] = {}
        self._logged_tables: dict[tuple[bytes, int], tuple[LoggedTable, StoredTable]] = {}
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

    def retire(self) -> None:
        """Once a later generation has come: from now on it keeps only the files that have been pinned."""
        self.generation.retire()
        self._logged_tables = {}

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
            for file in self.loads.get(log.number, ()):
                if (entry := file.entry(key)) is not None:
                    return Identity.decode(entry.detail)
        row = self.row(key)
        return None if row is None else row.identity

    def table_keys(self, prefix: bytes, offset: int) -> set[bytes]:
        """The keys of the tables that exist at `offset`: the tenant's with this prefix, or all for an empty prefix."""
        keys = self._catalog.table_keys(self.generation, prefix)
        tag = tenant_tag(prefix) if prefix else None
        for log in self.logs:
            keys.update(entry.name for file in self.loads.get(log.number, ()) for entry in file.entries(prefix))
            apply_changes(keys, log.directory_changes(tag, offset if log is self.active else EVERYTHING), prefix)
        return keys

    def row_with_id(self, key: bytes, table_id: int) -> CatalogRow | None:
        """The table's row, unless the files have none or have that of an earlier table with the same key."""
        row = self.row(key)
        return row if row is not None and row.identity.id == table_id else None

    def extents(self, key: bytes, table_id: int) -> list[Extent]:
        """Where the table is in the published files, newest first."""
        row = self.row_with_id(key, table_id)
        if row is None or row.extents:
            return list(row.extents) if row else []
        entries = self.generation.all_entries(key, row.identity)
        return [Extent(file.name, entry.offset, entry.length) for file, entry in entries]

    def logged_table(self, key: bytes, tag: int, table_id: int) -> LoggedTable:
        """The table's memtable in the active log, over all its older layers. Its files must have been pinned."""
        logged, stored = self._logged_tables.get((key, table_id)) or self.unopened_table(key, tag, table_id)
        stored.open()
        return logged

    def unopened_table(self, key: bytes, tag: int, table_id: int) -> tuple[LoggedTable, StoredTable]:
        """As `logged_table`, leaving it to the caller to open the parts of a large table that it will read."""
        if (found := self._logged_tables.get((key, table_id))) is not None:
            return found
        stored = StoredTable(self.generation, key, self.row_with_id(key, table_id))
        below = stored.top
        for log in self.logs:
            if log.number in self.loads:
                entries = [(file, entry) for file in self.loads[log.number] if (entry := file.entry(key)) is not None]
                ranges = [file.range(entry) for file, entry in entries if Identity.decode(entry.detail).id == table_id]
                below = loaded_layers(ranges, below)
            logged = LoggedTable(log, tag, table_id, below)
            if log is not self.active:
                below = logged.at(EVERYTHING).first()
        return remember(self._logged_tables, (key, table_id), (logged, stored), CACHED_TABLES)


def apply_changes(keys: set[bytes], changes: dict[bytes, bytes], prefix: bytes) -> None:
    """Updates a set of table keys with those of `LogIndex.directory_changes` that start with `prefix`."""
    for key, identity in changes.items():
        if key.startswith(prefix):
            (keys.add if identity else keys.discard)(key)
