"""Comparing a collection's records and indexes, both ways."""

from collections.abc import Iterator
from dataclasses import replace

from keyrange.errors import CorruptionError, NotFoundError, UniqueError
from keyrange.indexing import changes, unique
from keyrange.indexing.building import Builder
from keyrange.records.columns import Column
from keyrange.records.definition import RECORDS, STATE
from keyrange.records.reading import PROGRESS, Reading, member_key
from keyrange.search.contract import Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope


def mismatches(scope: SnapshotScope, start: bytes) -> Iterator[tuple[bytes, str]]:
    """(table key, what is wrong with it)."""
    try:
        reading = Reading(scope, start)
        for index in indexes_of(reading.schema).all:
            for problem in _check(reading, index):
                yield member_key(start, index.number), f"the index on {index.label} {problem}"
    except NotFoundError:
        return  # It has been dropped since it was listed.
    except CorruptionError as error:
        yield member_key(start, STATE), str(error)


def mend(scope: LiveScope, start: bytes) -> str | None:
    """Rebuilds the collection's indexes if they do not match its records. Returns what was lost, in words, or None."""
    if next(mismatches(scope.snapshot(), start), None) is None:
        return None
    try:
        identity = Reading(scope.snapshot(), start).identity
    except CorruptionError:
        scope.atomic(lambda transaction: changes.drop(transaction, start))
        return "its columns are lost, and so its records; it has been dropped"
    builder = Builder(scope, start, identity)
    try:
        builder.change(lambda columns: columns, rebuild=True)
    except UniqueError as error:
        builder.change(lambda columns: {name: _not_unique(column) for name, column in columns.items()}, rebuild=True)
        return f"outdated records are back, and its columns are no longer unique: {error}"
    return None


def _not_unique(column: Column) -> Column:
    return replace(column, unique=False, index=column.index or column.unique)


def _check(reading: Reading, index: Index) -> Iterator[str]:
    entries = reading.layer(index.number)
    # An index being built must have the records before this id, and may have any others.
    built = None if index.ready else reading.get(STATE, PROGRESS) or b""
    found = records = size = 0
    missing: list[bytes] = []
    repeated = None
    for id, stored in reading.scan(RECORDS):
        expected = index.entries(id, stored)
        present = sum(entries.get(entry) is not None for entry in expected)
        found += present
        if present < len(expected) and (present or built is None or id < built) and len(missing) < 3:
            missing.append(id)
        if present and index.size_in is not None:
            records, size = records + 1, size + index.size_in(expected[0])
        if present and index.unique and (value := unique.value_of(index, stored)) is not None:
            try:
                unique.require_free(index, entries, reading.records, id, value, ())
            except UniqueError:
                repeated = id
    if missing:
        yield f"lacks entries for records such as {', '.join(repr(id.decode()) for id in missing)}"
    if stray := entries.count(b"", None) - found:
        yield f"has {stray} entries that match no record"
    if repeated is not None:
        yield f"is unique, but another record has the value of {repeated.decode()!r}"
    if index.size_in is not None and reading.counted(index.counter) != (records, size):
        yield "has wrong statistics"
