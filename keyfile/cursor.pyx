"""Walking rows in key order, forwards or backwards."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport bytes_of, resized, slice_of
from keyrange.keyfile.reader cimport prefetch_rows
from keyrange.keyfile.tuning cimport SOUGHT_LINES


@cython.no_gc
cdef class Cursor:
    """Rows and tombstones of one source. `masks` are its deleted intervals, which hide older sources only."""

    cdef int seek(self, Slice target) except -1 nogil:
        """Goes to the first key >= `target`; in reverse, to the last key < `target`.

        With no bound, to the first row.
        """
        self.valid = False
        return 0

    cdef int seek_stage(self, Slice target, int stage) except -1 nogil:
        """One of the stages that together are a `seek`. The cursor must not be used otherwise between them.

        A merge takes all its sources through one stage before the next, so that their cache misses overlap.
        """
        return self.seek(target) if stage == READ_ROW else 0

    cdef int step(self) except -1 nogil:
        self.valid = False
        return 0

    cdef int skip_to(self, Slice target) except -1 nogil:
        """A seek to a `target` that lies ahead of the current row, in the cursor's direction."""
        return self.seek(target)

    cdef const Block* current_block(self, size_t* row) noexcept nogil:
        """The keys around the current one, which is at `row`; or NULL. They last until any cursor is moved."""
        return NULL

    cdef int skip_rows(self, size_t count) except -1 nogil:
        """Takes `count` steps, after `current_block`. Only the last of them may leave that block."""
        return 0

    def rows(self, bytes target):
        """Yields (key, value) from `target` on, with None as a tombstone's value."""
        self.seek(slice_of(target))
        while self.valid:
            yield bytes_of(self.key), None if self.deleted else bytes_of(self.value)
            self.step()


cdef RangeCursor open_cursor(Range range, bint reverse):
    cdef RangeCursor cursor = RangeCursor.__new__(RangeCursor)
    cursor.range, cursor.reverse, cursor.masks = range, reverse, range.masks
    cursor.window.reverse = reverse
    cursor.whole_key, cursor.key_room = cursor.short_key, SHORT_KEY
    return cursor


def cursor_over(Range range not None, bint reverse=False):
    return open_cursor(range, reverse)


@cython.final
@cython.no_gc
cdef class RangeCursor(Cursor):
    def __dealloc__(self):
        if self.key_room > SHORT_KEY:
            free(self.whole_key)

    cdef int make_key_room(self, size_t size) except -1 nogil:
        """Moves `whole_key` to where `size` bytes fit, and starts it with the block's prefix."""
        self.whole_key = <u8*>resized(self.whole_key if self.key_room > SHORT_KEY else NULL, 2 * size)
        self.key_room = 2 * size
        copy(self.whole_key, self.block.prefix)
        return 0

    cdef int enter(self, size_t block_index) except -1 nogil:
        self.valid = False
        self.range.enter_block(block_index, &self.block, &self.window)
        self.block_index = block_index
        if self.block.prefix.size > self.key_room:
            return self.make_key_room(self.block.prefix.size)
        copy(self.whole_key, self.block.prefix)
        return 0

    cdef void expect_next_block(self) noexcept nogil:
        if not self.reverse:
            self.range.prefetch_block(self.block_index + 1)
        elif self.block_index:
            self.range.prefetch_block(self.block_index - 1)

    cdef int read(self) except -1 nogil:
        return show_row(self, self)

    cdef int seek(self, Slice target) except -1 nogil:
        return seek_by_stages(self, target)

    cdef int seek_stage(self, Slice target, int stage) except -1 nogil:
        self.valid = False
        if self.range.footer.blocks == 0:
            return 0
        if stage == FIND_BLOCK:
            if target.data == NULL:
                self.block_index = self.range.footer.blocks - 1 if self.reverse else 0
            else:
                self.block_index = self.range.block_for(target)
            self.range.prefetch_block(self.block_index)
        elif stage == FIND_ROW:
            self.enter(self.block_index)
            if target.data != NULL:
                prefetch_rows(&self.block, target, SOUGHT_LINES, self.reverse)
        else:
            if target.data == NULL:
                self.row = self.block.rows if self.reverse else 0
            else:
                self.row = self.range.seek_in(&self.block, target) >> 1
            self.row -= not self.reverse
            self.step()
        return 0

    cdef int skip_to(self, Slice target) except -1 nogil:
        cdef size_t left = self.block_index << 16 | self.row
        self.seek(target)
        cdef size_t reached = self.block_index << 16 | self.row
        # A merge would never end if skipping could lead back.
        if self.valid and (reached >= left if self.reverse else reached <= left):
            self.valid = False
            self.range.damaged("the keys are out of order")
        return 0

    cdef const Block* current_block(self, size_t* row) noexcept nogil:
        row[0] = self.row
        return &self.block

    cdef int skip_rows(self, size_t count) except -1 nogil:
        self.row += 1 - count if self.reverse else count - 1
        return self.step()

    cdef int step(self) except -1 nogil:
        self.row += -1 if self.reverse else 1
        # One past either end is out of range, since the row number is unsigned.
        if self.row >= self.block.rows:
            if self.block_index == (0 if self.reverse else self.range.footer.blocks - 1):
                self.valid = False
                return 0
            self.enter(self.block_index + (-1 if self.reverse else 1))
            self.row = self.block.rows - 1 if self.reverse else 0
            self.expect_next_block()
        return self.read()
