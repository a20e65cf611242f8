from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor

ctypedef struct Input:
    void* cursor
    size_t age


cdef class MergeCursor(Cursor):
    cdef list sources
    cdef Input* all
    cdef Input* queue
    cdef size_t count
    cdef size_t queued
    cdef bint any_masks

    cdef int order(self, Input left, Input right) noexcept nogil
    cdef int enqueue(self, Input source) except -1 nogil
    cdef Input dequeue(self) noexcept nogil
    cdef int settle(self) except -1 nogil


cpdef Cursor merge(list sources, bint reverse=*)
