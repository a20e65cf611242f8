"""Comparing a collection's records and indexes, both ways."""

from collections.abc import Iterable, Iterator

from keyrange.chunks.chunkset import chunks_of
from keyrange.chunks.keys import FLAG, LOOSE, MARKS
from keyrange.errors import CorruptionError, NotFoundError, UniqueError
from keyrange.indexing import changes, unique
from keyrange.layers.layer import Layer
from keyrange.records.definition import FIRST_INDEX, RECORDS, STATE
from keyrange.records.members import PROGRESS, member_key
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex, Index
from keyrange.search.kinds import indexes_of
from keyrange.tables.snapshot import SnapshotScope


def mismatches(scope: SnapshotScope, start: bytes) -> Iterator[tuple[bytes, str]]:
    """(table key, what is wrong with it)."""
    try:
        reading = Reading(scope, start)
        yield from ((key, "it is missing") for key in wrong_members(reading, ()))
        for index in indexes_of(reading.schema).all:
            for problem in _check(reading, index):
                yield member_key(start, index.number), f"the index on {index.label} {problem}"
    except NotFoundError:
        # Unless some of its tables are there, it has been dropped since it was listed.
        if any(key.startswith(start) for key in scope.table_keys()):
            yield member_key(start, STATE), "it is missing"
    except CorruptionError as error:
        yield member_key(start, STATE), str(error)


def wrong_members(reading: Reading, keys: Iterable[bytes]) -> dict[bytes, int | None]:
    """By key, the id that each member should have that is missing or has another; None for one that is left over.

    `keys` are those of the tables that the collection was found to have.
    """
    numbers = changes.index_numbers(reading.schema.definition).union(range(FIRST_INDEX))
    wanted: dict[bytes, int | None] = {**dict.fromkeys(keys), **dict(map(reading.address, sorted(numbers)))}
    found = {key: identity.id for key in wanted if (identity := reading.scope.identity(key)) is not None}
    return {key: table_id for key, table_id in wanted.items() if found.get(key) != table_id}


def _check(reading: Reading, index: Index) -> Iterator[str]:
    entries = reading.layer(index.number)
    # An index being built must have the records before this id, and may have any others.
    built = None if index.ready else reading.get(STATE, PROGRESS) or b""
    found = records = size = 0
    missing: list[bytes] = []
    repeated, chunked = None, _ChunkedRecords(index, entries) if isinstance(index, ChunkedIndex) else None
    for id, stored in reading.scan(RECORDS):
        expected = index.entries(id, stored)
        if chunked is not None and chunked.should_have(id):
            is_whole, present = chunked.has(id, stored), len(expected)
        else:
            present = sum(entries.get(entry) is not None for entry in expected)
            is_whole, found = present == len(expected), found + present
        if not is_whole and (present or built is None or id < built) and len(missing) < 3:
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
    if stray := (entries.count(b"", None) if chunked is None else entries.count(*LOOSE) + chunked.unmet) - found:
        yield f"has {stray} entries that match no record"
    if repeated is not None:
        yield f"is unique, but another record has the value of {repeated.decode()!r}"
    has_wrong_counter = index.size_in is not None and reading.counted(index.counter) != (records, size)
    if has_wrong_counter or (chunked is not None and not chunked.is_charged_right()):
        yield "has wrong statistics"


class _ChunkedRecords:
    """The records that are alive in an index's chunks. `unmet` counts those that `has` has not been asked for."""

    def __init__(self, index: ChunkedIndex, entries: Layer) -> None:
        self._index, self._entries, self._found = index, entries, chunks_of(entries)
        self._checks = [(chunk, index.checker(entries, chunk)) for chunk in self._found.chunks]
        self.unmet = sum(chunk.live_count for chunk in self._found.chunks)

    def should_have(self, id: bytes) -> bool:
        return self._found.version is not None and self._entries.get(MARKS + id) is None

    def has(self, id: bytes, stored: bytes) -> bool:
        for chunk, check in self._checks:
            if (number := chunk.live_number(self._entries, id)) is not None:
                self.unmet -= 1
                return check(number, stored)
        return not self._index.digest(stored)

    def is_charged_right(self) -> bool:
        is_flagged = self._entries.get(FLAG) is not None or not self._entries.count(LOOSE[1], None)
        return is_flagged and all(chunk.charge == chunk.live_charges(self._entries) for chunk in self._found.chunks)
