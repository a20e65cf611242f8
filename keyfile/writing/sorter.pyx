"""An external sort: rows in any order become one range, in bounded memory. The last of equal keys wins.

Rows that arrive in order stream straight into the range. Others are sorted an arena at a time into runs,
which are ranges of a nameless file, and merged at the end.
"""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport append, compare, contents, copy, extend, prefetch, resized, slice_of, span, u64
from keyrange.keyfile.cursor cimport Cursor, open_cursor
from keyrange.keyfile.merge cimport merge
from keyrange.keyfile.reader cimport Range
from keyrange.keyfile.tuning cimport RUN_BLOCK_SIZE, SORTED_ROWS_AHEAD, STREAM_CHUNK
from keyrange.keyfile.writing.cutting cimport add_row, add_rows
from keyrange.keyfile.writing.output cimport Output
from keyrange.keyfile.writing.sort cimport Item, sort_items
from keyrange.limits cimport MAX_KEY, MAX_VALUE

from keyrange.checks import row_too_large

cdef enum:
    # In the place of a value's size.
    TOMBSTONE = 1 << 30


@cython.final
cdef class Sorter:
    """Writes one range after another: `begin`, any number of rows, `finish`."""

    def __init__(self, RangeWriter writer not None, size_t memory):
        self.writer, self.memory = writer, memory
        self.run_writer = RangeWriter(Output(writer.folder), writer.folder, RUN_BLOCK_SIZE)

    def __dealloc__(self):
        free(self.arena)
        free(self.items.data)
        free(self.previous.data)

    def close(self):
        """Closes the file of runs, and also the RangeWriter that the sorter was given."""
        self.check = None
        self.run_writer.close()
        self.writer.close()

    def drop_runs(self):
        """Frees the room that was spooled for the last range."""
        self.runs = []
        self.run_writer.output.truncate(0)

    def begin(self, bint filtered, bint timed=False):
        self.writer.timed = timed
        self.filtered, self.ascending, self.streaming, self.runs = filtered, True, False, []
        self.used = self.items.size = self.rows = self.size = 0
        self.rows_mark = self.size_mark = <size_t>-1
        self.run_writer.output.rewind(0)
        self.writer.begin(filtered)

    def watch(self, check):
        """Until `finish`, calls `check(rows, bytes)` with what the range has so far, counting a repeated key once.

        That may raise. Otherwise it returns how many more (rows, bytes) may be added before it is called again.
        """
        self.check = check
        self.take_stock()

    def add_pairs(self, pairs):
        cdef bytes key, value
        for key, value in pairs:
            if key is None or value is None:
                raise TypeError("keys and values must be bytes, not None")
            if len(key) > MAX_KEY or len(value) > MAX_VALUE:
                raise row_too_large()
            self.add(slice_of(key), slice_of(value))

    def add_row(self, bytes key not None, bytes value):
        """Adds a row, or a tombstone if `value` is None. The caller has checked the sizes."""
        self.add(slice_of(key), slice_of(value))

    def finish(self):
        """Returns the (offset, length) of the range; or of its last part, if the output has a limit."""
        cdef Cursor merged
        self.check = None
        if self.runs:
            self.write_run()
            merged = merge([open_cursor(run, False) for run in self.read_runs()])
            with nogil:
                add_rows(self.writer, merged, span(NULL, 0), span(NULL, 0), False)
        else:
            with nogil:
                self.drain(self.writer)
        self.writer.finish(None)
        return self.writer.start, self.writer.output.position() - self.writer.start

    cdef int add(self, Slice key, Slice value) except -1:
        cdef size_t size = key.size + value.size
        if self.ascending:
            if self.rows and compare(contents(&self.previous), key) >= 0:
                self.ascending = False
                if self.streaming:
                    self.evict_stream()
            else:
                self.previous.size = 0
                append(&self.previous, key)
                if self.used + self.items.size >= min(<size_t>STREAM_CHUNK, self.memory):
                    self.streaming = True
                    self.drain(self.writer)
        # Sorting needs the items twice.
        if self.used + 2 * self.items.size + size >= self.capacity:
            self.make_room(size)
        cdef u8* row = self.arena + self.used
        copy(row, key)
        copy(row + key.size, value)
        (<Item*>extend(&self.items, sizeof(Item)))[0] = Item(
            0, row, key.size, value.size if value.data != NULL else TOMBSTONE
        )
        self.used += size
        self.rows += 1
        self.size += size if value.data != NULL else 0
        return self.take_stock() if self.rows > self.rows_mark or self.size > self.size_mark else 0

    cdef int take_stock(self) except -1:
        cdef size_t rows = self.rows, size = self.size
        if not self.ascending:
            # This also frees the room of the rows that have been replaced, which could otherwise grow without end.
            self.join_runs()
            (run,) = self.read_runs()
            rows, size = run.rows, run.live_bytes
        rows, size = self.check(rows, size)
        self.rows_mark, self.size_mark = self.rows + rows, self.size + size
        return 0

    cdef list read_runs(self):
        """The runs as ranges, newest first."""
        cdef Output spilled = self.run_writer.output
        cdef Slice everything
        spilled.flush()
        spilled.read_back(0, &everything)
        return [Range(spilled.mapped, offset, length, "a temporary file") for offset, length in reversed(self.runs)]

    cdef int join_runs(self) except -1:
        """Makes one run of the arena and all the runs, in a new file."""
        cdef RangeWriter old = self.run_writer
        self.write_run()
        if len(self.runs) == 1:
            return 0
        cdef Cursor merged = merge([open_cursor(run, False) for run in self.read_runs()])
        self.run_writer = RangeWriter(Output(old.folder), old.folder, RUN_BLOCK_SIZE)
        try:
            with nogil:
                self.run_writer.begin(False)
                add_rows(self.run_writer, merged, span(NULL, 0), span(NULL, 0), False)
                self.run_writer.finish(None)
        finally:
            old.close()
        self.runs = [(self.run_writer.start, self.run_writer.output.position() - self.run_writer.start)]
        return 0

    cdef int make_room(self, size_t size) except -1:
        """Empties the arena into the range or into a run, and makes it large enough for a row of `size` bytes."""
        if self.items.size and self.ascending:
            self.streaming = True
            self.drain(self.writer)
        elif self.items.size:
            self.write_run()
        if size >= self.capacity:
            self.arena = <u8*>resized(self.arena, max(self.memory, size + 1))
            self.capacity = max(self.memory, size + 1)
        return 0

    cdef int drain(self, RangeWriter writer) except -1 nogil:
        """Passes the arena's rows to `writer` in key order, only the last of equal keys, and empties the arena."""
        cdef Item* items = <Item*>self.items.data
        cdef size_t count = self.items.size // sizeof(Item), index, size
        cdef Slice key
        cdef bint unordered = not self.ascending
        if unordered:
            sort_items(items, count)
        for index in range(count):
            key = span(items[index].key, items[index].key_size)
            if unordered and index + 1 < count:
                if index + SORTED_ROWS_AHEAD < count:
                    prefetch(items[index + SORTED_ROWS_AHEAD].key)
                    prefetch(items[index + SORTED_ROWS_AHEAD].key + 64)
                    prefetch(items[index + SORTED_ROWS_AHEAD].key + 128)
                if compare(key, span(items[index + 1].key, items[index + 1].key_size)) == 0:
                    continue
            size = items[index].payload
            add_row(writer, key, span(key.data + key.size, size & ~TOMBSTONE), size == TOMBSTONE)
        self.used = self.items.size = 0
        return 0

    cdef int write_run(self) except -1:
        with nogil:
            self.run_writer.begin(False)
            self.drain(self.run_writer)
            self.run_writer.finish(None)
        self.runs.append((self.run_writer.start, self.run_writer.output.position() - self.run_writer.start))
        return 0

    cdef int evict_stream(self) except -1:
        """The input was in order only so far: what has been streamed becomes the first run.

        Parts that the output's limit has cut off stay as they are, so later parts may overlap them.
        """
        cdef Slice streamed
        cdef u64 start = self.writer.start
        with nogil:
            self.writer.finish(None)
            self.writer.output.read_back(start, &streamed)
            self.run_writer.output.add(streamed)
        self.runs.append((0, streamed.size))
        self.writer.output.rewind(start)
        self.writer.begin(self.filtered)
        return 0
