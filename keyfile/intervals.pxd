from keyrange.keyfile.bytes cimport Buffer, Slice, u64

ctypedef struct Interval:
    Slice start
    Slice stop  # Exclusive; null for no end.
    u64 stamp  # In a memtable's masks, the number of the entry that deleted the interval; 0 elsewhere.


cdef class Intervals:
    cdef Buffer items
    cdef size_t count
    cdef list owners
    # Intervals with lower stamps, which count where this has none. `covering` and the two after it look there.
    cdef Intervals older
    cdef size_t range_deletes  # In a memtable's masks, how many of its range deletes this and `older` stand for.

    cdef Interval* at(self, size_t index) noexcept nogil
    cdef size_t first_past(self, Slice key) noexcept nogil
    cdef Interval* covering(self, Slice key) noexcept nogil
    cdef bint next_from(self, Slice key, Interval* found) noexcept nogil
    cdef size_t count_between(self, Slice start, Slice stop) noexcept nogil
    cdef bint overlaps(self, Slice start, Slice stop) noexcept nogil
    cdef int add(self, Slice start, Slice stop, u64 stamp) except -1
    cdef int append(self, Slice start, Slice stop, u64 stamp) except -1


cdef Intervals intervals_of(bounds)
