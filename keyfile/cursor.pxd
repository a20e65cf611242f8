from keyrange.keyfile.bytes cimport Buffer, Slice
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.readahead cimport Window
from keyrange.keyfile.reader cimport Block, Range


cdef class Cursor:
    # `key` lasts until the next move; `value` as long as the cursor.
    cdef Slice key
    cdef Slice value
    cdef bint valid  # Whether the cursor is on a row. If not, `key`, `value` and `deleted` mean nothing.
    cdef bint deleted  # The row is a tombstone.
    cdef bint reverse
    cdef Intervals masks

    cdef int seek(self, Slice target) except -1 nogil
    cdef int skip_to(self, Slice target) except -1 nogil
    cdef int step(self) except -1 nogil


cdef class RangeCursor(Cursor):
    cdef Range range
    cdef Block block
    cdef size_t block_index
    cdef size_t row
    cdef Window window
    cdef Buffer whole_key  # The block's prefix, after which each row's suffix is copied to make its key.

    cdef int enter(self, size_t block_index) except -1 nogil
    cdef int read(self) except -1 nogil


cdef RangeCursor open_cursor(Range range, bint reverse)
