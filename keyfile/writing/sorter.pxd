from keyrange.keyfile.bytes cimport Buffer, Slice, u8
from keyrange.keyfile.writing.writer cimport RangeWriter


cdef class Sorter:
    cdef readonly RangeWriter writer
    cdef RangeWriter run_writer
    cdef list runs
    cdef u8* arena
    cdef size_t used
    cdef size_t capacity
    cdef size_t memory
    cdef Buffer items
    cdef Buffer previous
    cdef bint ascending
    cdef bint streaming
    cdef bint filtered
    cdef readonly size_t rows

    cdef int add(self, Slice key, Slice value) except -1
    cdef int make_room(self, size_t size) except -1
    cdef int drain(self, RangeWriter writer) except -1 nogil
    cdef int write_run(self) except -1
    cdef int evict_stream(self) except -1
