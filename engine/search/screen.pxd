from keyrange.keyfile.bytes cimport Slice, u8, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.tables.layer cimport Layer


cdef class Screen:
    cdef Layer postings
    cdef bytes start
    cdef size_t count
    cdef u8* bits
    cdef u64 mask

    cdef int build(self) except -1 with gil


cdef inline bint screens_out(Screen screen, Slice id) noexcept nogil:
    if screen is None or screen.bits == NULL:
        return False
    cdef u64 bit = checksum(id, 0) & screen.mask
    return not screen.bits[bit >> 3] >> (bit & 7) & 1
