"""Changing an index's list of chunks, while its collection is being written to.

New chunks are made from the records of a snapshot and stored unlisted, and one small commit then lists them. All those
writes are silent, so no user's transaction conflicts with them. That is sound because a user's write does not depend on
the chunks: it marks the record and gives it all its loose entries, which is right before that commit and after it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import merge
from itertools import groupby, islice

from keyrange.chunks.chunk import Chunk, open_chunk
from keyrange.chunks.chunkset import chunks_of, marked_ids
from keyrange.chunks.keys import (
    BEFORE_ID,
    CHUNKS,
    DEAD,
    LIST,
    LOOSE,
    MARKS,
    MOVES,
    PAST_CHUNKS,
    PAST_PARTS,
    ListedChunk,
    Rows,
    list_rows,
)
from keyrange.chunks.tuning import MARKS_PER_TURN
from keyrange.chunks.unsorted import live_rows, stored_names
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.log.batch import Batch, deletes_batch, rows_batch
from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope

# Other threads are given a turn after this many bytes of records, counting the second number for each besides.
BYTES_PER_TURN, RECORD_COST = 128 << 10, 64
# A chunk's rows are stored this many bytes to a commit, which holds the write lock.
BYTES_PER_COMMIT = 1 << 20
# The last commit gives records that were written meanwhile their loose entries again. If that takes more rows than
# this, those records get a chunk first.
MOST_CARRIED = 8192


class Overtaken(Exception):
    """Someone else has begun to change the chunks, or has changed the columns."""


def made_chunks(
    index: ChunkedIndex, records: Iterable[tuple[bytes, bytes]], pause: Callable[[], None] = lambda: None
) -> Iterator[tuple[ListedChunk, Rows, int]]:
    """Chunks of the records, which come in the order of ids: each with its rows, and its records' total size."""
    writer, read = index.writer(), 0
    for id, stored in records:
        if writer.add(id, stored):
            yield *writer.finish(), writer.total_size
            writer = index.writer()
        if (read := read + len(stored) + RECORD_COST) > BYTES_PER_TURN:
            read = 0
            pause()
    if writer.records:
        yield *writer.finish(), writer.total_size


def relisting_rows(chunks: list[Chunk], new: Iterable[ListedChunk]) -> Rows:
    """The rows that list these chunks, with their dead as they are now, and new ones."""
    changed = (chunk for chunk in chunks if chunk.dead_count > chunk.stored_dead_count)
    dead: Rows = [(chunk.start + DEAD, chunk.dead) for chunk in changed]
    return dead + list_rows([*(chunk.relisted() for chunk in chunks), *new])


def has_unlisted(entries: MemtableLayer) -> bool:
    return not {chunk.listed.name for chunk in chunks_of(entries).chunks}.issuperset(stored_names(entries))


class Relisting:
    """One change of one index's list of chunks, from what `reading` has."""

    def __init__(
        self, scope: LiveScope, reading: Reading, index: ChunkedIndex, pause: Callable[[], None], sweeps: bool
    ) -> None:
        """It `sweeps` away unlisted chunks before it stores its own, if no other should be at work."""
        self._scope, self.reading, self.index, self._pause, self._sweeps = scope, reading, index, pause, sweeps
        self.entries, self._address = reading.layer(index.number), reading.address(index.number)
        self._version = self.entries.get(LIST)
        # The first key of each chunk that it has stored. One is gone if another has taken the chunk for a leftover.
        self._first_rows: list[bytes] = []
        # By mark, the rows that carry it over. They are kept between attempts, so that later ones are quick.
        self._carried: dict[tuple[bytes, bytes], Rows] = {}

    def _records_of(self, ids: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        get = self.reading.records.get
        return ((id, stored) for id in ids if (stored := get(id)) is not None)

    def absorb(self) -> None:
        """Lists new chunks of the marked and moved records, or without a list of all, and deletes what is loose."""
        found, most = chunks_of(self.entries), MOST_CARRIED
        chunks, moved = found.chunks, marked_ids(self.entries, moved=True)
        while chunks and (some := list(islice(moved, MARKS_PER_TURN))):
            chunks = [chunk.without(self.entries, some) for chunk in chunks]
        ids = (id for id, _ in groupby(merge(marked_ids(self.entries), marked_ids(self.entries, moved=True))))
        new = self._store(self.reading.scan(RECORDS) if found.version is None else self._records_of(ids))
        while not self._scope.atomic(partial(self._commit_absorbed, chunks, new, most)):
            later = self._same_in(self._scope.snapshot())
            changed = sorted({key[BEFORE_ID:] for key, _ in self._changed_marks(later)})
            self.reading, self.entries, self._carried = later, later.layer(self.index.number), {}
            chunks = [each.for_other_layers() for each in chunks] + [open_chunk(self.entries, each) for each in new]
            chunks = [chunk.without(self.entries, changed) for chunk in chunks]
            # It rises, so that this ends even if the writers are the faster.
            new, most = self._store(self._records_of(changed)), most + most // 2

    def merge(self, kept: list[Chunk], merged: list[Chunk]) -> list[bytes]:
        """Lists new chunks in the place of `merged`, and returns their names. Marks stay, and so hold for them too."""
        new = self._store(self._records_of(merge(*(chunk.live_ids(self.entries) for chunk in merged))))
        self._scope.atomic(lambda scope: scope.write_silently(self._listing(scope, self._same_in(scope), kept, new)))
        return [each.name for each in new]

    def _same_in(self, scope: SnapshotScope) -> Reading:
        """The collection as `scope` has it, which must have the list and the columns that the work began with."""
        now = Reading(scope, self.reading.start)
        if now.address(self.index.number) != self._address or now.schema.definition != self.reading.schema.definition:
            raise Overtaken
        if now.get(self.index.number, LIST) != self._version:
            raise Overtaken
        return now

    def _store(self, records: Iterable[tuple[bytes, bytes]]) -> list[ListedChunk]:
        new = []
        for listed, rows, _ in made_chunks(self.index, records, self._pause):
            new.append(listed)
            self._first_rows.append(rows[0][0])
            first = size = 0
            for end, (_, value) in enumerate(rows, 1):
                if (size := size + len(value or b"")) >= BYTES_PER_COMMIT or end == len(rows):
                    self._scope.atomic(partial(self._store_rows, rows[first:end]))
                    first, size = end, 0
                    self._pause()
        return new

    def _store_rows(self, rows: Rows, scope: TransactionScope) -> None:
        now = self._same_in(scope)
        batch = rows_batch(scope.tag, [(*self._address, rows)])
        if self._sweeps and rows[0][0] == self._first_rows[0]:
            # Processes that never live long enough to list their chunks would otherwise fill the disk with them.
            batch, own = self._deleting(now, {chunk.listed.name for chunk in chunks_of(self.entries).chunks}), batch
            batch.extend(own)
        scope.write_silently(batch)

    def _deleting(self, now: Reading, kept: set[bytes]) -> Batch:
        """It deletes the rows of all the chunks but those named."""
        # Or another's rows could be stored just before this commit, and stay.
        now.note_read(self.index.number, CHUNKS, PAST_CHUNKS)
        gone = (name for name in stored_names(now.layer(self.index.number)) if name not in kept)
        return deletes_batch(
            now.scope.tag, *self._address, [(CHUNKS + name, CHUNKS + name + PAST_PARTS) for name in gone]
        )

    def _listing(self, scope: TransactionScope, now: Reading, chunks: list[Chunk], new: list[ListedChunk]) -> Batch:
        """It lists these chunks, and deletes all others."""
        chunks = [chunk for chunk in chunks if chunk.live_count]
        if any(now.get(self.index.number, key) is None for key in self._first_rows):
            raise Overtaken
        batch = self._deleting(now, {each.name for each in (*(chunk.listed for chunk in chunks), *new)})
        batch.extend(rows_batch(scope.tag, [(*self._address, relisting_rows(chunks, new))]))
        return batch

    def _changed_marks(self, later: Reading) -> Iterator[tuple[bytes, bytes]]:
        """The rows of the marks and moves that are new or different since `reading`."""
        get = self.entries.get
        return (row for row in live_rows(later.layer(self.index.number), MARKS, CHUNKS) if get(row[0]) != row[1])

    def _commit_absorbed(self, chunks: list[Chunk], new: list[ListedChunk], most: int, scope: TransactionScope) -> bool:
        """Returns False, and does nothing, if what has been written since `reading` has more than `most` rows."""
        now = self._same_in(scope)
        rows: Rows = []
        for mark in self._changed_marks(now):
            if (carried := self._carried.get(mark)) is None:
                id = mark[0][BEFORE_ID:]
                stored = None if mark[0].startswith(MOVES) else now.records.get(id)
                entries = [] if stored is None else self.index.entries(id, stored)
                carried = self._carried[mark] = [mark, *((entry, b"") for entry in entries)]
            rows += carried
            if len(rows) > most:
                return False
        now.note_read(self.index.number, MARKS, CHUNKS)
        batch = self._listing(scope, now, chunks, new)
        batch.extend(deletes_batch(scope.tag, *self._address, [LOOSE, (MARKS, CHUNKS)]))
        batch.extend(rows_batch(scope.tag, [(*self._address, rows)]))
        scope.write_silently(batch)
        return True
