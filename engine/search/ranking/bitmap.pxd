"""The fields of IdBitmap, and the test of an id, which is inlined into the walks."""

from keyrange.keyfile.bytes cimport Slice, u8, u64
from keyrange.keyfile.checksum cimport checksum


cdef class IdBitmap:
    cdef object fill
    cdef readonly size_t count
    cdef u8* bits  # NULL until it is built.
    cdef u64 mask  # The number of bits, a power of two, less one.

    cdef int build(self) except -1 with gil
    cdef void add(self, Slice id) noexcept


cdef inline bint rules_out(IdBitmap bitmap, Slice id) noexcept nogil:
    if bitmap is None or bitmap.bits == NULL:
        return False
    cdef u64 bit = checksum(id, 0) & bitmap.mask
    return not bitmap.bits[bit >> 3] >> (bit & 7) & 1
