"""Writing tables into as many files as it takes to keep each below a size."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.file import HEADER_SIZE, Entry
from keyrange.keyfile.fs import map_whole
from keyrange.keyfile.reader import Range
from keyrange.keyfile.syscalls import Mapping
from keyrange.keyfile.writing.building import KeyfileBuilder
from keyrange.keyfile.writing.output import NO_LIMIT
from keyrange.keyfile.writing.overlap import BackgroundSync
from keyrange.keyfile.writing.rewrite import Copy, Merge, Rewrite, write_ranges
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.meta.drafts import Drafts
from keyrange.meta.manifest import START, Position
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import NOTE

# How many ranges are written for each release of the GIL.
RANGES_AT_ONCE = 2048
BACKGROUND_SORT_MEMORY = 32 << 20
# Ranges stop at this share of a file's limit, which leaves room for its trailer.
ROWS_SHARE = 0.98
# An overlapped writer goes on while up to this many of its full files are being synced.
SYNCS_AT_ONCE = 4


class Written(NamedTuple):
    """A finished file. If tables were given in order, it has what lies from `start` up to the next file's start."""

    name: str
    start: Position


class Piece(NamedTuple):
    """One of a table's ranges, in the file with this name."""

    name: str
    offset: int
    length: int


class VolumeWriter:
    """For one thread, which closes it. No file is made until there is something to write.

    `age` goes into the files' notes. `before_file` is called before each new file, and may raise or wait.
    """

    def __init__(
        self,
        drafts: Drafts,
        store_id: bytes,
        age: int,
        block_size: int,
        limit: int = NO_LIMIT,
        sort_memory: int = BACKGROUND_SORT_MEMORY,
    ) -> None:
        self._drafts, self._note = drafts, NOTE.pack(store_id, age)
        self._block_size, self._sort_memory, self.limit = block_size, sort_memory, limit
        self.files: list[Written] = []
        self.written = 0  # The bytes of the finished files.
        self.overlapped = self._cancelled = False
        self.progress: Callable[[int], object] | None = None
        self.before_file: Callable[[], object] = lambda: None
        self._builder: KeyfileBuilder | None = None
        self._current: Written | None = None
        self._next_start = START
        self._syncs: list[BackgroundSync] = []
        self._mappings: dict[str, Mapping] = {}

    def cancel(self) -> None:
        """Makes the next write raise ClosedError. Any thread may call it."""
        self._cancelled = True
        if (builder := self._builder) is not None:
            builder.output.cancelled = True

    def close(self) -> None:
        self._mappings.clear()
        if self._builder is not None:
            self._builder.close()
            self._builder.file.close()
        while self._syncs:
            self._syncs.pop().close()

    def cut(self, at: Position = START) -> None:
        """Ends the current file, if there is one. The next starts `at`."""
        current, self._current, self._next_start = self._current, None, at
        if current is not None and self._builder is not None:
            # The random bytes make the file's last checksum unlike any other file's.
            self._builder.write_trailer(self._note + os.urandom(8))
            if self.overlapped:
                self._await_syncs(leaving=SYNCS_AT_ONCE - 1)
                self._syncs.append(BackgroundSync(self._builder.file))
            else:
                self._builder.file.sync()
            self.files.append(current)
            self.written += self._builder.output.size
            self._builder.file.close()

    def finish(self) -> list[Written]:
        """Makes all the files durable."""
        self.cut()
        self._await_syncs(leaving=0)
        return self.files

    def write_tables(self, rewrites: Iterable[tuple[bytes, Identity, Rewrite]]) -> dict[bytes, list[Piece]]:
        """Writes and lists each (table key, identity, Rewrite). One that is too large for a file is cut."""
        pieces: dict[bytes, list[Piece]] = {}
        batch: list[tuple[bytes, Identity, Rewrite]] = []
        planned = 0
        for key, identity, rewrite in rewrites:
            rewrite.timed = identity.ttl is not None
            size = 0 if self.limit == NO_LIMIT else self.limit + 1 if rewrite.size is None else rewrite.size
            if len(batch) >= RANGES_AT_ONCE or self._used() + planned + size > self.limit:
                pieces |= self._write_batch(batch)
                batch, planned = [], 0
            if size > self.limit and isinstance(rewrite, Copy | Merge):
                pieces[key] = self._write_large(key, identity, rewrite)
                continue
            if not batch and self._used() + size > self.limit:
                self.cut((key, b""))
            batch.append((key, identity, rewrite))
            planned += size
        return pieces | self._write_batch(batch)

    def write_sorted(
        self, key: bytes, identity: Identity, feed: Callable[[Sorter], None], filtered: bool
    ) -> tuple[list[Piece], int]:
        """Writes the rows that `feed` gives to a sorter. Returns the pieces, oldest first, and how many rows it gave.

        If rows came in order only at first, the later pieces overlap the earlier.
        """

        def write(builder: KeyfileBuilder) -> tuple[int, int]:
            builder.sorter.begin(filtered, identity.ttl is not None)
            feed(builder.sorter)
            return builder.sorter.finish()

        return self._write_cutting(key, identity, write), self._open()[0].sorter.rows

    def list_dropped(self, key: bytes) -> None:
        self._open()[0].list(Entry(key, 0, 0, b""))

    def read_back(self, piece: Piece) -> Range:
        """Opens a range that has been written, even to the unfinished file."""
        mapping = self._mappings.get(piece.name)
        if mapping is None or mapping.size < piece.offset + piece.length:
            if self._builder is not None and self._current is not None:
                self._builder.output.flush()
            mapping = self._mappings[piece.name] = map_whole(self._drafts.folder.open(piece.name))
        return Range(mapping, piece.offset, piece.length, "a temporary file")

    def _await_syncs(self, leaving: int) -> None:
        while len(self._syncs) > leaving:
            # One that has failed stays listed, so that `finish` can never succeed after it.
            self._syncs[0].wait()
            del self._syncs[0]

    def _used(self) -> int:
        return self._builder.output.size - HEADER_SIZE if self._builder and self._current else 0

    def _open(self) -> tuple[KeyfileBuilder, str]:
        if self._builder is None or self._current is None:
            self.before_file()
            name, file = self._drafts.create()
            if self._builder is None:
                self._builder = KeyfileBuilder(self._drafts.folder, file, self._block_size, self._sort_memory)
            else:
                self._builder.start_another(file)
            self._current, output = Written(name, self._next_start), self._builder.output
            output.overlapped = self.overlapped
            output.cancelled |= self._cancelled
            if (progress := self.progress) is not None:
                earlier = self.written
                output.progress = lambda size: progress(earlier + size)
        return self._builder, self._current.name

    def _write_batch(self, batch: list[tuple[bytes, Identity, Rewrite]]) -> dict[bytes, list[Piece]]:
        if not batch:
            return {}
        builder, name = self._open()
        write_ranges(builder.ranges, [rewrite for _, _, rewrite in batch])
        for key, identity, rewrite in batch:
            builder.list(Entry(key, rewrite.offset, rewrite.length, identity.encode()))
        return {key: [Piece(name, rewrite.offset, rewrite.length)] for key, _, rewrite in batch}

    def _write_large(self, key: bytes, identity: Identity, rewrite: Copy | Merge) -> list[Piece]:
        rows = Merge([cursor_over(rewrite.source)], True) if isinstance(rewrite, Copy) else rewrite
        rows.timed = rewrite.timed

        def write(builder: KeyfileBuilder) -> tuple[int, int]:
            write_ranges(builder.ranges, [rows])
            return rows.offset, rows.length

        return self._write_cutting(key, identity, write)

    def _write_cutting(
        self, key: bytes, identity: Identity, write: Callable[[KeyfileBuilder], tuple[int, int]]
    ) -> list[Piece]:
        pieces = []

        def keep(offset: int, length: int) -> None:
            builder, name = self._open()
            builder.list(Entry(key, offset, length, identity.encode()))
            pieces.append(Piece(name, offset, length))

        def go_on(offset: int, length: int, bound: bytes) -> None:
            keep(offset, length)
            self.cut((key, bound))
            self._open()

        if self._used() >= ROWS_SHARE * self.limit:
            self.cut((key, b""))
        builder = self._open()[0]
        builder.output.limit, builder.output.on_full = int(ROWS_SHARE * self.limit), go_on
        try:
            keep(*write(builder))
        finally:
            builder.output.limit, builder.output.on_full = NO_LIMIT, None
        return pieces
