"""Bringing an index's chunks up to date: marked records go into a new one, and small or wasteful ones are merged.

New chunks are made from the records of a snapshot and stored unlisted, and one small commit then lists them. All those
writes are silent, so no user's transaction conflicts with them. That is sound because a user's write does not depend on
the chunks: it marks the record and gives it all its loose entries, which is right before that commit and after it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from heapq import merge
from operator import attrgetter

from keyrange.chunks.chunk import Chunk, open_chunk
from keyrange.chunks.chunkset import changed_marks, chunks_of, marked_ids
from keyrange.chunks.keys import CHUNKS, DEAD, LIST, LOOSE, MARKS, NAME_SIZE, PAST_CHUNKS, ListedChunk, Rows, list_rows
from keyrange.chunks.tuning import CHUNK_RECORDS, LEAST_CHUNKED, MERGE_RATIO, RECORDS_PER_DEAD
from keyrange.host.patience import Retries
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows
from keyrange.log.batch import Batch, deletes_batch, rows_batch
from keyrange.records.definition import RECORDS
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex
from keyrange.search.kinds import indexes_of
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope

# Other threads are given a turn after this many bytes of records, counting the second number for each besides.
BYTES_PER_TURN, RECORD_COST = 64 << 10, 64
# A chunk's rows are stored this many bytes to a commit, which holds the write lock.
BYTES_PER_COMMIT = 1 << 20
# The last commit gives records that were written meanwhile their loose entries again. With more than this many, those
# get a chunk first.
MOST_CARRIED = 2048
# Above every key of a chunk's rows, after its name.
PAST_PARTS = b"\xff"


class _Overtaken(Exception):
    """Someone else has changed the list of chunks, or the columns."""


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


def _stored_names(entries: MemtableLayer) -> Iterator[bytes]:
    """Those of all the chunks that have rows. A kill can leave some that were never listed."""
    start = CHUNKS
    while (row := next(scan_rows(entries, start, PAST_CHUNKS), None)) is not None:
        yield (name := row[0][len(CHUNKS) : len(CHUNKS) + NAME_SIZE])
        start = max(CHUNKS + name + PAST_PARTS, row[0] + b"\0")


def _has_unlisted(entries: MemtableLayer) -> bool:
    return not {chunk.listed.name for chunk in chunks_of(entries).chunks}.issuperset(_stored_names(entries))


def has_remains(reading: Reading, index: ChunkedIndex) -> bool:
    """Whether the index holds anything of a record that has been deleted or changed, or of a dropped column."""
    entries = reading.layer(index.number)
    if any(chunk.dead_count or chunk.variant != index.variant for chunk in chunks_of(entries).chunks):
        return True
    return _has_unlisted(entries) or any(not digest for _, digest in scan_rows(entries, MARKS, CHUNKS))


def _chunks_to_merge(chunks: list[Chunk], variant: int, *, thorough: bool) -> list[Chunk]:
    """Sizes grow geometrically, so that there are few chunks, and a record is written anew only a few times."""

    def is_wasteful(chunk: Chunk) -> bool:
        return chunk.dead_count > (0 if thorough else chunk.records // RECORDS_PER_DEAD) or chunk.variant != variant

    growing = [chunk for chunk in chunks if is_wasteful(chunk) or not chunk.listed.is_full]
    growing.sort(key=attrgetter("live_count"))
    count = total = 0
    for place, chunk in enumerate(growing):
        is_small = place and (thorough or chunk.live_count <= max(MERGE_RATIO * total, LEAST_CHUNKED))
        if is_small or is_wasteful(chunk):
            count = place + 1
        # Writes leave marks all the while, so one merge must not take long.
        if (total := total + chunk.live_count) >= CHUNK_RECORDS and count:
            break
    return growing[:count]


class Chunker:
    """For one collection. `pause` is called now and then during long work, and may raise to end it."""

    def __init__(self, scope: LiveScope, start: bytes, pause: Callable[[], None] = lambda: None) -> None:
        self._scope, self._start, self._pause = scope, start, pause

    def update(self, least_marks: int, *, thorough: bool = False) -> None:
        """Takes marked records into chunks, in each index that has `least_marks`, and merges.

        If it is `thorough`, nothing that was deleted stays, and as few chunks as can be.
        """
        retries = Retries(self._scope.home.folder.patience, "making an index's chunks")
        for number in [index.number for index in indexes_of(self._read().schema).chunked]:
            while True:
                with suppress(_Overtaken):
                    self._absorb(number, least_marks, thorough)
                    self._merge(number, thorough)
                    break
                retries.count()

    def _read(self) -> Reading:
        return Reading(self._scope.snapshot(), self._start)

    def _begin(self, number: int) -> "_Rewriting | None":
        reading = self._read()
        index = next((each for each in indexes_of(reading.schema).chunked if each.number == number), None)
        return None if index is None else _Rewriting(self._scope, reading, index, self._pause)

    def _absorb(self, number: int, least_marks: int, thorough: bool) -> None:
        if (work := self._begin(number)) is None:
            return
        reading, found = work.reading, chunks_of(work.entries)
        if found.version is not None:
            if found.marks >= least_marks or (thorough and _has_unlisted(work.entries)):
                work.absorb(found.chunks, work.records_of(marked_ids(work.entries)))
        elif reading.records.estimate(b"", None) >= max(least_marks, LEAST_CHUNKED) or (
            thorough and has_remains(reading, work.index)
        ):
            work.absorb([], reading.scan(RECORDS))

    def _merge(self, number: int, thorough: bool) -> None:
        """Each chunk is written anew at most once, or constant writes would keep this from ending."""
        made: set[bytes] = set()
        while (work := self._begin(number)) is not None:
            chunks = chunks_of(work.entries).chunks
            older = [chunk for chunk in chunks if chunk.listed.name not in made]
            if not (chosen := _chunks_to_merge(older, work.index.variant, thorough=thorough)):
                return
            made.update(work.merge([chunk for chunk in chunks if chunk not in chosen], chosen))


class _Rewriting:
    """One change of one index's list of chunks, from what `reading` has."""

    def __init__(self, scope: LiveScope, reading: Reading, index: ChunkedIndex, pause: Callable[[], None]) -> None:
        self._scope, self.reading, self.index, self._pause = scope, reading, index, pause
        self.entries, self._address = reading.layer(index.number), reading.address(index.number)
        self._version = self.entries.get(LIST)
        # By mark, the rows that carry it over. They are kept between attempts, so that later ones are quick.
        self._carried: dict[tuple[bytes, bytes], Rows] = {}

    def records_of(self, ids: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        get = self.reading.records.get
        return ((id, stored) for id in ids if (stored := get(id)) is not None)

    def absorb(self, chunks: list[Chunk], records: Iterable[tuple[bytes, bytes]]) -> None:
        """Lists new chunks of the records beside `chunks`, and deletes their marks and loose entries."""
        new, most = self._store(records), MOST_CARRIED
        while not self._scope.atomic(partial(self._commit_absorbed, chunks, new, most)):
            earlier, self.reading = self.entries, self._same_in(self._scope.snapshot())
            self.entries = self.reading.layer(self.index.number)
            ids = [id for id, _ in changed_marks(earlier, self.entries, 1 << 62) or ()]
            chunks = [*chunks, *(open_chunk(self.entries, each) for each in new)]
            chunks = [chunk.without(self.entries, ids) for chunk in chunks]
            new, most = self._store(self.records_of(ids)), 2 * most

    def merge(self, kept: list[Chunk], merged: list[Chunk]) -> list[bytes]:
        """Lists new chunks in the place of `merged`, and returns their names. Marks stay, and so hold for them too."""
        new = self._store(self.records_of(merge(*(chunk.live_ids(self.entries) for chunk in merged))))
        self._scope.atomic(lambda scope: scope.write_silently(self._listing(scope, self._same_in(scope), kept, new)))
        return [each.name for each in new]

    def _same_in(self, scope: SnapshotScope) -> Reading:
        """The collection as `scope` has it, which must have the list and the columns that the work began with."""
        now = Reading(scope, self.reading.start)
        if now.address(self.index.number) != self._address or now.schema.definition != self.reading.schema.definition:
            raise _Overtaken
        if now.get(self.index.number, LIST) != self._version:
            raise _Overtaken
        return now

    def _store(self, records: Iterable[tuple[bytes, bytes]]) -> list[ListedChunk]:
        new = []
        for listed, rows, _ in made_chunks(self.index, records, self._pause):
            new.append(listed)
            first = size = 0
            for end, (_, value) in enumerate(rows, 1):
                if (size := size + len(value or b"")) >= BYTES_PER_COMMIT or end == len(rows):
                    self._scope.atomic(partial(self._store_rows, rows[first:end]))
                    first, size = end, 0
                    self._pause()
        return new

    def _store_rows(self, rows: Rows, scope: TransactionScope) -> None:
        self._same_in(scope)
        scope.write_silently(rows_batch(scope.tag, [(*self._address, rows)]))

    def _listing(self, scope: TransactionScope, now: Reading, chunks: list[Chunk], new: list[ListedChunk]) -> Batch:
        """It lists these chunks, and deletes all others."""
        chunks = [chunk for chunk in chunks if chunk.live_count]
        # Or another's rows could be stored just before this commit, and stay.
        now.note_read(self.index.number, CHUNKS, PAST_CHUNKS)
        others = set(_stored_names(now.layer(self.index.number))) - {each.listed.name for each in chunks}
        gone = sorted(others - {each.name for each in new})
        batch = deletes_batch(scope.tag, *self._address, [(CHUNKS + name, CHUNKS + name + PAST_PARTS) for name in gone])
        batch.extend(rows_batch(scope.tag, [(*self._address, relisting_rows(chunks, new))]))
        return batch

    def _commit_absorbed(self, chunks: list[Chunk], new: list[ListedChunk], most: int, scope: TransactionScope) -> bool:
        """Returns False, and does nothing, if more than `most` records have been marked since `reading`."""
        now = self._same_in(scope)
        if (changed := changed_marks(self.entries, now.layer(self.index.number), most)) is None:
            return False
        now.note_read(self.index.number, MARKS, CHUNKS)
        rows: Rows = []
        for mark in changed:
            if (carried := self._carried.get(mark)) is None:
                id, stored = mark[0], now.records.get(mark[0])
                entries = [] if stored is None else self.index.entries(id, stored)
                carried = self._carried[mark] = [(MARKS + id, mark[1]), *((entry, b"") for entry in entries)]
            rows += carried
        batch = self._listing(scope, now, chunks, new)
        batch.extend(deletes_batch(scope.tag, *self._address, [LOOSE, (MARKS, CHUNKS)]))
        batch.extend(rows_batch(scope.tag, [(*self._address, rows)]))
        scope.write_silently(batch)
        return True
