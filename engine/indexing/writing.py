"""Changing records together with their index entries."""

import struct
from collections.abc import Mapping
from functools import partial
from typing import Any

from xxhash import xxh3_64_digest

from keyrange.chunks.tuning import MARKS_FOR_WRITERS
from keyrange.errors import InvalidInputError
from keyrange.indexing import unique
from keyrange.indexing.chunkqueue import ask_for_chunks
from keyrange.indexing.indexchange import change_of
from keyrange.log.batch import Batch, rows_batch
from keyrange.records.definition import RECORDS, STATE, VERSIONS
from keyrange.records.members import PROGRESS
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.contract import Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.accounts import room_for_more
from keyrange.tables.transaction import Rows, TransactionScope

VERSION = struct.Struct("<q")
# How many index entries a write holds as Python objects.
ROWS_UNPACKED = 20_000
# A job lists the start of a long id, which has at least this many bytes.
QUOTED_OF_ID = 300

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


def mark_of(id: bytes) -> bytes:
    """The key of a row in the collection's state which says that a job's errors list this id. A delete removes it."""
    return b"quoted" + xxh3_64_digest(id[:QUOTED_OF_ID])


class Writing(Reading):
    """A Reading in a transaction, which can also write. Make a new one for each write: it may not see its own."""

    __slots__ = ()
    scope: TransactionScope

    def adopt(self, encoder: Schema, changes: Mapping[bytes, bytes]) -> Changes:
        """Records that were encoded before the transaction began, brought in line with any change of the columns."""
        if encoder is self.schema:
            return changes
        if not self.schema.numbers_columns_as(encoder):
            # A column that has gone is left out, as if it had been dropped.
            decode = encoder.decoder(name for name in encoder.columns if name in self.schema.columns)
            return {id: self.schema.encode(decode(stored)) for id, stored in changes.items()}
        return {id: self.adopted(stored) for id, stored in changes.items()}

    def adopted(self, stored: bytes) -> bytes:
        self.schema.check(stored)
        return self.schema.renewed(stored)

    def apply_if_newer(self, id: bytes, stored: bytes | None, version: int) -> bool:
        last = version_of(self, id)
        if last is not None and version <= last:
            return False
        existed = self.apply({id: stored}, [(id, VERSION.pack(version))])
        self.scope.lone_versions += stored is None and not existed
        return True

    def apply(self, changes: Changes, versions: Rows = ()) -> int:
        """Applies all the changes, or none if it raises. Returns how many of the ids had a record."""
        rows, existed = self._rows_for(indexes_of(self.schema).all, changes), 0
        records, marks = rows.of(RECORDS), rows.of(STATE)
        for id, new in changes.items():
            old = self.get(RECORDS, id)
            existed += old is not None
            if old is not None or new is not None:
                records.append((id, new))
            if new is None and self.layer(STATE).get(mark := mark_of(id)) is not None:
                marks.append((mark, None))
            rows.index(id, old, new)
        if versions:
            rows.of(VERSIONS).extend(versions)
        rows.write()
        return existed

    def update(self, id: bytes, changes: Mapping[str, Any]) -> bool:
        """Sets some columns of a record. Returns whether there was one."""
        schema, stored = self.schema, self.get(RECORDS, id)
        if stored is None:
            schema.check_changes(changes)
            return False
        changed = schema.changed(stored, changes)
        if indexes_of(schema).covered.isdisjoint(changes):
            self.scope.write([(*self.address(RECORDS), [(id, changed)])])
        else:
            self.apply({id: changed})
        return True

    def build(self, indexes: list[Index], records: Mapping[bytes, bytes], reached: bytes) -> None:
        """Enters stored records in indexes that are being built, and notes the id at which that goes on."""
        rows = self._rows_for(indexes, records)
        for id, stored in records.items():
            rows.index(id, stored, stored)
        rows.of(STATE).append((PROGRESS, reached))
        rows.write()

    def _rows_for(self, indexes: list[Index], changes: Changes) -> "MemberRows":
        for index in indexes:
            if index.unique:
                for value, id in unique.claims(index, changes.items()).items():
                    self.note_read(index.number, *unique.bounds_of(index, value))
                    unique.require_free(index, self.layer(index.number), self.records, id, value, changes)
        return MemberRows(self, indexes)


class MemberRows:
    """The rows of one write, by member.

    They are packed into a batch as they mount up. So a write that is too large is refused before it takes much memory.
    """

    __slots__ = "_between_records", "_changes", "_entry_bytes", "_packed", "_rows", "_writing"

    def __init__(self, writing: Writing, indexes: list[Index]) -> None:
        self._writing, self._entry_bytes, self._between_records = writing, 0, writing.scope.between_records
        self._packed: Batch | None = None
        self._rows: dict[int, list[tuple[bytes, bytes | None]]] = {}
        self._changes = [(index, change_of(writing, index), self.of(index.number)) for index in indexes]

    def of(self, member: int) -> list[tuple[bytes, bytes | None]]:
        return self._rows.setdefault(member, [])

    def index(self, id: bytes, old: bytes | None, new: bytes | None) -> None:
        """Adds what one record's change does to the indexes."""
        waiting = 0
        if self._between_records is not None:
            self._between_records()
        for index, change, rows in self._changes:
            rows += change.rows(id, old, new)
            waiting += len(rows)
            if old is not None and not index.ready:
                # A read of the record's first entry makes this conflict if the build indexes the record meanwhile.
                for entry in index.entries(id, old)[:1]:
                    self._writing.note_read(index.number, entry, entry + b"\0")
        if waiting > ROWS_UNPACKED:
            self._entry_bytes += sum(len(row[0]) for *_, rows in self._changes for row in rows if row[1] == b"")
            if not self._writing.scope.is_waived:
                room_for_more(self._writing.scope.snapshot, 0, self._entry_bytes)
            self._pack()
            for rows in self._rows.values():
                rows.clear()

    def _pack(self) -> Batch:
        address = self._writing.address
        members = [(*address(member), rows) for member, rows in self._rows.items() if rows]
        batch = rows_batch(self._writing.scope.tag, members)
        if self._packed is None:
            self._packed = batch
        else:
            self._packed.extend(batch)
        return self._packed

    def write(self) -> None:
        scope = self._writing.scope
        scope.write_batch(self._pack())
        for index, change, _ in self._changes:
            if change.records or change.size:
                scope.count(*self._writing.address(STATE), index.counter, change.records, change.size)
            if change.asks_for_chunks:
                scope.after_commit = partial(ask_for_chunks, scope.engine, self._writing.start, MARKS_FOR_WRITERS)
