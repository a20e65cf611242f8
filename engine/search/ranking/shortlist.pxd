"""The fields of Shortlist, and the adding of a candidate, which is inlined into the walks."""

from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Buffer, u32, u64


cdef class Shortlist:
    # Each is a cost's bits, made to order as an integer, above a record's number.
    cdef Buffer memory
    cdef u64* items
    cdef size_t count
    cdef size_t taken, sorted  # The first `sorted` items are the least, in order; `taken` of them have been given out.

    cdef int begin(self, size_t room) except -1
    cdef bint take(self, float* cost, u32* number) noexcept
    cdef void sort_more(self) noexcept


cdef inline void add_candidate(Shortlist shortlist, float cost, u32 number) noexcept nogil:
    """There must be room for it."""
    cdef u32 bits = 0
    memcpy(&bits, &cost, 4)
    bits ^= <u32>(<int>bits >> 31) | 0x80000000U
    shortlist.items[shortlist.count] = <u64>bits << 32 | number
    shortlist.count += 1
