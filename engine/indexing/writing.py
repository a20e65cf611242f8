"""Changing records together with their index entries."""

import struct
from collections.abc import Iterable, Mapping

from keyrange.errors import InvalidInputError
from keyrange.indexing import unique
from keyrange.indexing.indexchange import IndexChange
from keyrange.meta.rows import Identity
from keyrange.records.definition import RECORDS, STATE, VERSIONS
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.contract import Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.transaction import Rows, TransactionScope

VERSION = struct.Struct("<q")

# By id: the stored record, or None to delete it.
Changes = Mapping[bytes, bytes | None]


def require_version(version: int | None) -> None:
    if version is not None and (isinstance(version, bool) or not isinstance(version, int)):
        raise TypeError(f"source_version must be int, not {type(version).__name__}")
    if version is not None and not -(1 << 63) <= version < 1 << 63:
        raise InvalidInputError("source_version must fit in 64 bits")


def version_of(reading: Reading, id: bytes) -> int | None:
    stored = reading.get(VERSIONS, id)
    return None if stored is None else VERSION.unpack(stored)[0]


class Writing(Reading):
    """A Reading in a transaction, which can also write. Make a new one for each write: it may not see its own."""

    __slots__ = ()
    scope: TransactionScope

    def __init__(self, scope: TransactionScope, start: bytes, known: Identity | None = None) -> None:
        Reading.__init__(self, scope, start, known)

    def adopt(self, encoder: Schema, changes: Changes) -> None:
        """Checks records that were encoded before the transaction began, in case the columns have changed."""
        for stored in changes.values() if encoder is not self.schema else ():
            if stored is not None:
                self.schema.check(stored)

    def apply_if_newer(self, id: bytes, stored: bytes | None, version: int) -> bool:
        last = version_of(self, id)
        if last is not None and version <= last:
            return False
        self.apply({id: stored}, [(id, VERSION.pack(version))])
        return True

    def apply(self, changes: Changes, versions: Rows = ()) -> int:
        """Applies all the changes, or none if it raises. Returns how many of the ids had a record."""
        steps = [(id, self.get(RECORDS, id), new) for id, new in changes.items()]
        records = [(id, new) for id, old, new in steps if old is not None or new is not None]
        self.write_indexes(indexes_of(self.schema).all, steps, [(RECORDS, records), (VERSIONS, versions)])
        return sum(old is not None for _, old, _ in steps)

    def write_indexes(
        self,
        indexes: Iterable[Index],
        steps: list[tuple[bytes, bytes | None, bytes | None]],
        others: list[tuple[int, Rows]],
    ) -> None:
        """Writes what `steps`, each (id, old, new), change in the indexes, in one batch with the rows of `others`."""
        counts = []
        for index in indexes:
            if index.unique:
                self._require_unique(index, steps)
            change = IndexChange(index, None if index.ready else self.layer(index.number))
            rows = [row for step in steps for row in change.rows(*step)]
            if not index.ready:
                self._note_presence(index, steps)
            others.append((index.number, rows))
            if change.records or change.size:
                counts.append((index.counter, change.records, change.size))
        self.scope.write([(*self.address(member), rows) for member, rows in others if rows])
        for counter, records, size in counts:
            self.scope.count(*self.address(STATE), counter, records, size)

    def _note_presence(self, index: Index, steps: list[tuple[bytes, bytes | None, bytes | None]]) -> None:
        """Notes a read of each record's first entry, so that this conflicts if the build indexes it meanwhile."""
        for id, old, _ in steps:
            for entry in index.entries(id, old)[:1] if old is not None else ():
                self.note_read(index.number, entry, entry + b"\0")

    def _require_unique(self, index: Index, steps: list[tuple[bytes, bytes | None, bytes | None]]) -> None:
        changing = {id for id, _, _ in steps}
        for value, id in unique.claims(index, ((id, new) for id, _, new in steps)).items():
            self.note_read(index.number, *unique.bounds_of(value))
            unique.require_free(index, self.layer(index.number), self.records, id, value, changing)
