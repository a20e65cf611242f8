"""SnapshotScope: one tenant at one position. Taking a snapshot copies nothing: it holds on to a file set."""

from collections.abc import Callable
from typing import Any, NoReturn

from keyrange.errors import ReadOnlyError
from keyrange.keyfile import Extent
from keyrange.log.batch import Batch
from keyrange.meta.names import is_system
from keyrange.meta.rows import Identity
from keyrange.tables.abstract import Pairs, Ttl
from keyrange.tables.arguments import Options
from keyrange.tables.counters import PAST_STRIPES, sum_stripes
from keyrange.tables.directory import TableDirectory
from keyrange.tables.handle import table_identity, table_key
from keyrange.tables.rules import NO_RULES, RULES, Rules, rules_in, usage_of
from keyrange.tables.snapshotcore import SnapshotCore
from keyrange.tables.table import Result, Table


class SnapshotScope(SnapshotCore, TableDirectory):
    kind = "snapshot"
    # Whether `note_read` does anything, so that frequent callers can spare themselves the call.
    tracks_reads = False

    @property
    def can_create(self) -> bool:
        return False

    def snapshot(self) -> "SnapshotScope":
        return self

    def atomic(self, function: Callable[[Any], Result]) -> Result:
        raise self._read_only()

    def drop_table(self, name: bytes) -> None:
        raise self._read_only()

    def counted(self, key: bytes, table_id: int, name: bytes) -> tuple[int, int]:
        """The value of a counter that `TransactionScope.count` adds to."""
        self.note_read(table_id, name, name + PAST_STRIPES)
        return sum_stripes(self.layer(key, table_id), name)

    def rules(self) -> Rules:
        identity = self.identity(self.prefix + RULES)
        return NO_RULES if identity is None else rules_in(self.layer(self.prefix + RULES, identity.id))

    def usage(self) -> tuple[int, int]:
        keys = (key for key in self.table_keys() if not is_system(key))
        tables = [(key, identity) for key in keys if (identity := self.identity(key)) is not None]
        for _, identity in tables:
            self.note_read(identity.id, b"", None)
        return usage_of((key, self.layer(key, each.id), self.clock_for(each)) for key, each in tables)

    def clock_for(self, identity: Identity) -> int:
        """The time by which the table's expired rows are gone, or 0 if it has no ttl."""
        return 0 if identity.ttl is None else self.clock

    def open_raw(self, key: bytes, identity: Identity) -> Table:
        """A handle that takes and returns keys and values as their encoded bytes, whatever the table's types."""
        return self.open(key, identity._replace(keys=0, values=0))

    def _create(self, key: bytes, options: Options) -> Table:
        raise self._read_only()

    def table_keys(self) -> set[bytes]:
        return self.fileset.table_keys(self.prefix, self.offset)

    def commit(self, table: Table, batch: Batch) -> None:
        self.bind(table)  # Raises if the snapshot has ended.
        raise self._read_only()

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        return function(table)

    def loading(self) -> NoReturn:
        raise self._read_only()

    def load(self, table: Table, pairs: Pairs, ttl: Ttl) -> None:
        self.loading()

    def extents(self, table: Table) -> list[Extent]:
        return self.engine.located(self.fileset.extents(table_key(table), table_identity(table).id))

    def _read_only(self) -> ReadOnlyError:
        return ReadOnlyError("a snapshot is read-only; use a transaction to write")
