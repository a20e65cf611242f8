"""Walking rows in key order, forwards or backwards."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport append, bytes_of, slice_of


cdef class Cursor:
    """Rows and tombstones of one source. `masks` are its deleted intervals, which hide older sources only."""

    cdef int seek(self, Slice target) except -1 nogil:
        """Goes to the first key >= `target`; in reverse, to the last key < `target`.

        With no bound, to the first row.
        """
        self.valid = False
        return 0

    cdef int step(self) except -1 nogil:
        self.valid = False
        return 0

    cdef int skip_to(self, Slice target) except -1 nogil:
        """A seek to a `target` that lies ahead of the current row, in the cursor's direction."""
        return self.seek(target)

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
    return cursor


def cursor_over(Range range not None, bint reverse=False):
    return open_cursor(range, reverse)


@cython.final
cdef class RangeCursor(Cursor):
    def __dealloc__(self):
        free(self.whole_key.data)

    cdef int enter(self, size_t block_index) except -1 nogil:
        self.valid = False
        self.range.enter_block(block_index, &self.block, &self.window)
        self.block_index = block_index
        self.whole_key.size = 0
        append(&self.whole_key, self.block.prefix)
        if not self.reverse:
            self.range.prefetch_block(block_index + 1)
        elif block_index:
            self.range.prefetch_block(block_index - 1)
        return 0

    cdef int read(self) except -1 nogil:
        return show_row(self, self)

    cdef int seek(self, Slice target) except -1 nogil:
        cdef size_t index
        self.valid = False
        if self.range.footer.blocks == 0:
            return 0
        if target.data == NULL:
            self.enter(self.range.footer.blocks - 1 if self.reverse else 0)
            self.row = self.block.rows if self.reverse else 0
        else:
            index = self.range.block_for(target)
            self.range.prefetch_block(index)
            self.enter(index)
            self.row = self.range.seek_in(&self.block, target) >> 1
        if not self.reverse:
            self.row -= 1
        return self.step()

    cdef int skip_to(self, Slice target) except -1 nogil:
        cdef size_t left = self.block_index << 16 | self.row
        self.seek(target)
        cdef size_t reached = self.block_index << 16 | self.row
        # A merge would never end if skipping could lead back.
        if self.valid and (reached >= left if self.reverse else reached <= left):
            self.valid = False
            self.range.damaged("the keys are out of order")
        return 0

    cdef int step(self) except -1 nogil:
        self.row += -1 if self.reverse else 1
        # One past either end is out of range, since the row number is unsigned.
        if self.row >= self.block.rows:
            if self.block_index == (0 if self.reverse else self.range.footer.blocks - 1):
                self.valid = False
                return 0
            self.enter(self.block_index + (-1 if self.reverse else 1))
            self.row = self.block.rows - 1 if self.reverse else 0
        return self.read()
