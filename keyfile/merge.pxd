from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.tuning cimport FEW_SOURCES

ctypedef struct Input:
    void* cursor
    size_t age  # The source's index: 0 is the newest.


cdef class MergeCursor(Cursor):
    cdef Input* all  # The `count` sources, by age, with a reference to each. `queue` has `queued` of them.
    cdef Input* queue
    cdef size_t count
    cdef size_t queued
    cdef bint any_masks
    cdef bint shows_masked
    cdef size_t tries_left  # How many more steps from live rows will try `pass_pairs`.
    cdef Interval* mask  # What hides the current row, if that is a masked one; else NULL.
    cdef Input[2 * FEW_SOURCES] few  # The room of `all` and `queue`, unless they need more.

    cdef void add(self, Cursor source) noexcept
    cdef inline int order(self, Input left, Input right) noexcept nogil
    cdef inline int enqueue(self, Input source) except -1 nogil
    cdef inline Input dequeue(self) noexcept nogil
    cdef int skip_masked(self) except -1 nogil
    cdef inline void show(self, Cursor source) noexcept nogil
    cdef int settle(self) except -1 nogil
    cdef bint pass_pairs(self) except -1 nogil


cdef MergeCursor new_merge(size_t sources, bint reverse, bint shows_masked)
cpdef Cursor merge(list sources, bint reverse=*)
