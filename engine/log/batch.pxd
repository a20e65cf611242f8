from keyrange.keyfile.bytes cimport Buffer, Slice, u64
from keyrange.log.frame cimport Frame


cdef class Batch:
    cdef Buffer buffer
    cdef size_t section
    cdef size_t operations
    cdef readonly u64 tag
    cdef readonly size_t count
    cdef bint drops
    # The position at which a blind write found its table alive and its tenant free of rules.
    cdef u64 checked_at

    cdef int open(self, u64 table, Slice name) except -1
    cdef int add(self, int kind, Slice key, Slice value) except -1
    cdef int admit(self, size_t size) except -1
    cdef int add_sections(self, Slice sections) except -1
    cdef Slice payload(self) noexcept nogil
    cdef Frame* seal(self) noexcept nogil


cdef Batch new_batch(u64 tag, size_t room)
