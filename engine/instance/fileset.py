"""A generation with the logs that follow it: all that is needed to read the store at some position."""

from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

from keyrange.caches import remember
from keyrange.encoding.compression import Dictionaries
from keyrange.errors import CorruptionError
from keyrange.instance.loads import loaded_layers
from keyrange.instance.stored import StoredTable
from keyrange.keyfile import Extent
from keyrange.layers.finder import TableFinder
from keyrange.layers.layer import Layer
from keyrange.layers.logindex import LogIndex
from keyrange.layers.tuning import FOUND_TABLES
from keyrange.log.control import Control
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.catalog import Catalog
from keyrange.meta.generation import Generation
from keyrange.meta.rows import CatalogRow, Identity
from keyrange.meta.storefile import StoreFile


def tenant_tag(prefix: bytes) -> int:
    """What marks a tenant's frames. Two tenants with one tag would only share the cost of replaying them."""
    return xxh3_64_intdigest(prefix) | 1


def apply_listing(identity: Identity | None, listed: bytes | None) -> Identity | None:
    """A table's identity after a log, given the one before it and what `LogIndex.listed` answers for that log."""
    return identity if listed is None else Identity.decode(listed) if listed else None


class FileSet(TableFinder):
    """A generation's files plus the logs after it, oldest first. The last log is the `active` one.

    An `offset` that a method takes is in the active log; the sealed ones before it count whole. `loads` has, by the
    number of a log, the files of a load that lies just before it. `known` goes from each file set to the next, with
    the tables that this opening has come across. So do `dictionaries`, by a table's key and its companion's id.
    """

    def __init__(
        self,
        catalog: Catalog,
        control: Control,
        generation: Generation,
        logs: Sequence[LogIndex],
        loads: dict[int, Sequence[StoreFile]],
        known: dict[bytes, Identity],
        dictionaries: dict[tuple[bytes, int], Dictionaries],
    ) -> None:
        super().__init__(control, generation.manifest, logs, loads, known)
        self._catalog, self.generation, self._known = catalog, generation, known
        self.dictionaries = dictionaries
        self._rows: dict[bytes, CatalogRow | None] = {}

    def log_ends(self, position: int) -> list[int]:
        """The offset at which each log ends, as of `position`."""
        return [log.log.previous_end for log in self.logs[1:]] + [split_position(position)[1]]

    def row(self, key: bytes) -> CatalogRow | None:
        """A table's row in this generation, whatever the logs have done to it since.

        For a table that this opening knows already it comes from the trailers, which is faster than Table.meta.
        """
        cached = self._rows.get(key, False)
        if not isinstance(cached, bool):
            return cached
        row = self.generation.listed_row(key) if key in self._known else self._catalog.row(self.generation, key)
        return remember(self._rows, key, row, FOUND_TABLES)

    def table_keys(self, prefix: bytes, offset: int) -> set[bytes]:
        """The keys of the tables that exist at `offset`: the tenant's with this prefix, or all for an empty prefix."""
        keys = self._catalog.table_keys(self.generation, prefix)
        tag = tenant_tag(prefix) if prefix else None
        for log in self.logs:
            for file in self.loads.get(log.number, ()):
                apply_changes(keys, {entry.name: entry.detail for entry in file.entries(prefix)}, prefix)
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

    def _readable_files(self, region: int) -> list[StoreFile] | None:
        try:
            return list(map(self.generation.file, self.generation.manifest.files_in(region)))
        except CorruptionError:
            return None

    def _stored_table(self, key: bytes, table_id: int) -> StoredTable:
        return StoredTable(self.generation, key, self.row_with_id(key, table_id))

    def _loaded_layers(self, log: int, key: bytes, table_id: int, below: Layer | None) -> Layer | None:
        entries = [(file, entry) for file in self.loads[log] if (entry := file.entry(key)) and entry.detail]
        ranges = [file.range(entry) for file, entry in entries if Identity.decode(entry.detail).id == table_id]
        return loaded_layers(ranges, below)


def apply_changes(keys: set[bytes], changes: dict[bytes, bytes], prefix: bytes) -> None:
    """Updates a set of table keys with those of `LogIndex.directory_changes` that start with `prefix`."""
    for key, identity in changes.items():
        if key.startswith(prefix):
            (keys.add if identity else keys.discard)(key)
