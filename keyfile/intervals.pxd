from keyrange.keyfile.bytes cimport Buffer, Slice, u64

ctypedef struct Interval:
    Slice start
    Slice stop
    u64 stamp


cdef class Intervals:
    cdef Buffer items
    cdef size_t count
    cdef list owners

    cdef Interval* at(self, size_t index) noexcept nogil
    cdef size_t first_past(self, Slice key) noexcept nogil
    cdef Interval* covering(self, Slice key) noexcept nogil
    cdef bint overlaps(self, Slice start, Slice stop) noexcept nogil
    cdef int add(self, Slice start, Slice stop, u64 stamp) except -1
    cdef int add_all(self, Intervals others) except -1


cdef Intervals intervals_of(bounds)
