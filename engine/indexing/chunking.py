"""Bringing an index's chunks up to date: when marked records go into a new one, and which chunks are merged."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from time import monotonic

from xxhash import xxh3_64_hexdigest

from keyrange.chunks.chunk import Chunk
from keyrange.chunks.chunkset import chunks_of
from keyrange.chunks.keys import CHUNKS, MARKS
from keyrange.chunks.tuning import CHUNK_RECORDS, LEAST_CHUNKED, MERGE_RATIO, RECORDS_PER_DEAD
from keyrange.chunks.unsorted import live_rows
from keyrange.host.guards import holding
from keyrange.host.patience import Retries
from keyrange.host.threads import rest
from keyrange.indexing.relisting import Overtaken, Relisting, has_unlisted
from keyrange.keyfile.fs import TEMPORARY
from keyrange.keyfile.locks import is_held_here, passing_lock
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex
from keyrange.search.kinds import indexes_of
from keyrange.tables.live import LiveScope

# For this many seconds, a call waits for whoever is making the collection's chunks, and looks this often.
LONGEST_WAIT, POLL_SECONDS = 30.0, 0.005


def has_remains(reading: Reading, index: ChunkedIndex) -> bool:
    """Whether the index holds anything of a record that has been deleted or changed, or of a dropped column."""
    entries = reading.layer(index.number)
    if any(
        chunk.dead_count or chunk.has_moves or chunk.variant != index.variant for chunk in chunks_of(entries).chunks
    ):
        return True
    return has_unlisted(entries) or any(not digest for _, digest in live_rows(entries, MARKS, CHUNKS))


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


def _should_absorb(reading: Reading, index: ChunkedIndex, least_marks: int, thorough: bool) -> bool:
    entries = reading.layer(index.number)
    if (found := chunks_of(entries)).version is not None:
        return found.marks >= least_marks or (thorough and has_unlisted(entries))
    is_large = reading.records.estimate(b"", None) >= max(least_marks, LEAST_CHUNKED)
    return is_large or (thorough and has_remains(reading, index))


def _is_due(reading: Reading, index: ChunkedIndex, least_marks: int, thorough: bool) -> bool:
    if _should_absorb(reading, index, least_marks, thorough):
        return True
    return bool(_chunks_to_merge(chunks_of(reading.layer(index.number)).chunks, index.variant, thorough=thorough))


class Chunker:
    """For one collection. `pause` is called now and then during long work, and may raise to end it."""

    def __init__(self, scope: LiveScope, start: bytes, pause: Callable[[], None] = lambda: None) -> None:
        self._scope, self._start, self._pause, self._has_turn = scope, start, pause, False

    def update(self, least_marks: int, *, thorough: bool = False, waits: bool = True) -> None:
        """Takes marked records into chunks, in each index that has `least_marks`, and merges.

        If it is `thorough`, nothing that was deleted stays, and as few chunks as can be. Unless it `waits`, it does
        nothing while another is at the collection.
        """
        reading = self._read()
        numbers = [
            each.number for each in indexes_of(reading.schema).chunked if _is_due(reading, each, least_marks, thorough)
        ]
        # It would keep files on the disk.
        del reading
        if not numbers:
            return
        with self._turn(waits) as self._has_turn:
            for number in numbers if self._has_turn or waits else ():
                self._update(number, least_marks, thorough)

    @holding
    def _turn(self, waits: bool) -> Iterator[bool]:
        """Two at one index would only undo each other's work. That is safe, so a stopped holder is not waited out."""
        folder, name = self._scope.snapshot().engine.folder, f"chunks-{xxh3_64_hexdigest(self._start)}{TEMPORARY}"
        timeout = folder.patience.timeout
        give_up = monotonic() + (LONGEST_WAIT if timeout is None else min(LONGEST_WAIT, timeout)) * waits
        while True:
            with passing_lock(folder, name, wait=False) as ours:
                if ours or monotonic() >= give_up or is_held_here(folder, name):
                    yield ours
                    return
            rest(POLL_SECONDS)

    def _update(self, number: int, least_marks: int, thorough: bool) -> None:
        retries = Retries(self._scope.home.folder.patience, "making an index's chunks")
        while True:
            with suppress(Overtaken):
                self._absorb(number, least_marks, thorough)
                self._merge(number, thorough)
                return
            retries.count()

    def _read(self) -> Reading:
        return Reading(self._scope.snapshot(), self._start)

    def _begin(self, number: int) -> Relisting | None:
        reading = self._read()
        index = next((each for each in indexes_of(reading.schema).chunked if each.number == number), None)
        return None if index is None else Relisting(self._scope, reading, index, self._pause, self._has_turn)

    def _absorb(self, number: int, least_marks: int, thorough: bool) -> None:
        if (work := self._begin(number)) is not None and _should_absorb(
            work.reading, work.index, least_marks, thorough
        ):
            work.absorb()

    def _merge(self, number: int, thorough: bool) -> None:
        """Each chunk is written anew at most once, or constant writes would keep this from ending."""
        made: set[bytes] = set()
        while (work := self._begin(number)) is not None:
            chunks = chunks_of(work.entries).chunks
            older = [chunk for chunk in chunks if chunk.listed.name not in made]
            if not (chosen := _chunks_to_merge(older, work.index.variant, thorough=thorough)):
                return
            made.update(work.merge([chunk for chunk in chunks if chunk not in chosen], chosen))
