from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Interval

ctypedef struct Input:
    void* cursor
    size_t age  # The source's index: 0 is the newest.


cdef class MergeCursor(Cursor):
    cdef list sources  # Keeps alive the cursors that the Inputs point to.
    cdef Input* all  # The `count` sources, by age. `queue`, with `queued` of them, is in the same allocation.
    cdef Input* queue
    cdef size_t count
    cdef size_t queued
    cdef bint any_masks
    cdef bint shows_masked
    cdef Interval* mask  # What hides the current row, if that is a masked one; else NULL.

    cdef int order(self, Input left, Input right) noexcept nogil
    cdef int enqueue(self, Input source) except -1 nogil
    cdef Input dequeue(self) noexcept nogil
    cdef int skip_masked(self) except -1 nogil
    cdef int settle(self) except -1 nogil


cpdef Cursor merge(list sources, bint reverse=*, bint shows_masked=*)
