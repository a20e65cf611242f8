"""SnapshotScope: one tenant at one position. Taking a snapshot copies nothing: it holds on to a file set."""

from collections.abc import Callable
from typing import Any, NoReturn

from keyrange.errors import ClosedError, ReadOnlyError
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet
from keyrange.keyfile import Extent
from keyrange.layers.binding import Binding
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.log.batch import Batch
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.rows import Identity
from keyrange.tables.abstract import Pairs
from keyrange.tables.counters import PAST_STRIPES, sum_stripes
from keyrange.tables.directory import TableDirectory
from keyrange.tables.handle import (
    offer_binding,
    table_identity,
    table_key,
    unbind,
)
from keyrange.tables.rules import NO_RULES, RULES, Rules, usage_of
from keyrange.tables.table import Result, Table


class SnapshotScope(TableDirectory):
    kind = "snapshot"
    # Whether `note_read` does anything, so that frequent callers can spare themselves the call.
    tracks_reads = False
    is_users = False
    _guard: Callable[[], None] | None = None

    def __init__(self, engine: Engine, prefix: bytes, tag: int, *, pinned: bool = True) -> None:
        """Unless it is `pinned`, it maps files only as it needs them, and may then raise ReplacedError."""
        self.engine, self.prefix, self.tag = engine, prefix, tag
        self._pin: object = None
        if pinned:
            fileset, self.position, self._pin = engine.follower.pinned(prefix)
        else:
            fileset, self.position = engine.follower.now()
        self._fileset: FileSet | None = fileset
        self.offset = self.position & EVERYTHING  # The position's offset in its log.
        self._tables: dict[bytes, Table] = {}

    def hand_out(self, guard: Callable[[], None] | None) -> None:
        """Makes it a user's. `guard` comes before each read, and raises once their access key has been revoked."""
        self.is_users, self._guard = True, guard

    @property
    def fileset(self) -> FileSet:
        if self._fileset is None or self.engine.closed:
            self.engine.require_open()
            raise ClosedError(f"the {self.kind} has ended")
        fileset = self._fileset
        if self._guard is not None:
            self._guard()
        return fileset

    @property
    def can_create(self) -> bool:
        return False

    def end(self) -> None:
        self._fileset = self._pin = None
        tables, self._tables = self._tables, {}
        while tables:
            unbind(tables.popitem()[1])

    def identity(self, key: bytes) -> Identity | None:
        return self.fileset.identity(key, self.tag, self.offset)

    def snapshot(self) -> "SnapshotScope":
        return self

    def atomic(self, function: Callable[[Any], Result]) -> Result:
        raise self._read_only()

    def drop_table(self, name: bytes) -> None:
        raise self._read_only()

    def layer(self, key: bytes, table_id: int) -> MemtableLayer:
        """A table's layers, for reading without a handle. The caller must report what it reads to `note_read`."""
        return self.fileset.logged_table(key, self.tag, table_id).at(self.offset)

    def note_read(self, table_id: int, start: bytes, stop: bytes | None) -> None:
        """Records that a range of keys was read. It does nothing here: only a transaction checks for conflicts."""

    def counted(self, key: bytes, table_id: int, name: bytes) -> tuple[int, int]:
        """The value of a counter that `TransactionScope.count` adds to."""
        self.note_read(table_id, name, name + PAST_STRIPES)
        return sum_stripes(self.layer(key, table_id), name)

    def rules(self) -> Rules:
        return self._rules_in(self.identity(self.prefix + RULES))

    def standing_rules(self) -> Rules:
        """As `rules`, but not noted as a read, so a change of the rules does not make a transaction conflict."""
        return self._rules_in(self.fileset.identity(self.prefix + RULES, self.tag, self.offset))

    def _rules_in(self, identity: Identity | None) -> Rules:
        stored = None if identity is None else self.layer(self.prefix + RULES, identity.id).get(b"")
        return NO_RULES if stored is None else Rules.decode(stored)

    def is_current(self) -> bool:
        """Whether a read that started now would find the same of this tenant."""
        fileset = self._fileset
        if fileset is None or not (committed := fileset.control.position_in(fileset.number, fileset.active.number)):
            return False
        if committed == self.position:
            return True
        fileset.active.follow(committed & EVERYTHING)
        return fileset.active.quiet_since(self.tag, self.offset)

    def usage(self) -> tuple[int, int]:
        tables = [(key, identity.id) for key in self.table_keys() if (identity := self.identity(key)) is not None]
        for _, table_id in tables:
            self.note_read(table_id, b"", None)
        return usage_of((key, self.layer(key, table_id)) for key, table_id in tables)

    def find(self, key: bytes) -> Table | None:
        if self._guard is not None:
            self._guard()
        table = self._tables.get(key)
        if table is None and (identity := self.identity(key)) is not None:
            table = self._tables.setdefault(key, self.open(key, identity))
        return table

    def open_raw(self, key: bytes, identity: Identity) -> Table:
        """A handle that takes and returns keys and values as their stored bytes, whatever the table's types."""
        return self._tables.setdefault(key, self.open(key, Identity(identity.id, 0, 0)))

    def open(self, key: bytes, identity: Identity) -> Table:
        return Table(self, key, self.tag, identity, guard=self._guard)

    def create(self, key: bytes, identity: Identity) -> Table:
        raise self._read_only()

    def table_keys(self) -> set[bytes]:
        return self.fileset.table_keys(self.prefix, self.offset)

    def bind(self, table: Table) -> Binding:
        binding = Binding(
            self.fileset.logged_table(table_key(table), self.tag, table_identity(table).id), self.position
        )
        offer_binding(table, binding)
        if self._fileset is None:
            unbind(table)  # Another thread has ended the snapshot meanwhile.
        return binding

    def commit(self, table: Table, batch: Batch) -> None:
        raise self._read_only()

    def atomically(self, table: Table, function: Callable[[Table], Result]) -> Result:
        return function(table)

    def loading(self) -> NoReturn:
        raise self._read_only()

    def load(self, table: Table, pairs: Pairs) -> None:
        self.loading()

    def extents(self, table: Table) -> list[Extent]:
        return self.engine.located(self.fileset.extents(table_key(table), table_identity(table).id))

    def _read_only(self) -> ReadOnlyError:
        return ReadOnlyError("a snapshot is read-only; use a transaction to write")
