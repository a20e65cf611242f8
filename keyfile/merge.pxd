from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor

ctypedef struct Source:
    void* cursor
    size_t age


cdef class MergeCursor(Cursor):
    cdef list sources
    cdef Source* all
    cdef Source* queue
    cdef size_t count
    cdef size_t queued
    cdef bint any_masks

    cdef int order(self, Source left, Source right) noexcept nogil
    cdef int enqueue(self, Source source) except -1 nogil
    cdef Source dequeue(self) noexcept nogil
    cdef int settle(self) except -1 nogil


cpdef Cursor merge(list sources, bint reverse=*)
