"""A one-hash Bloom filter of the ids that one index has for a search. A walk of another index skips all other ids."""

cimport cython
from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport leading_zeros, out_of_memory
from keyrange.search.tuning cimport BITS_PER_ID


@cython.final
cdef class IdBitmap:
    """For about `count` ids, which `fill(bitmap)` adds.

    It lets every id pass until it is built, which the sieve does only once that has become worth it.
    """

    def __init__(self, size_t count, fill):
        self.count, self.fill = count, fill

    def __dealloc__(self):
        free(self.bits)

    cdef int build(self) except -1 with gil:
        self.mask = <u64>-1 >> leading_zeros(BITS_PER_ID * self.count | 63)
        self.bits = <u8*>calloc(self.mask // 8 + 1, 1)
        if self.bits == NULL:
            return out_of_memory()
        self.fill(self)
        return 0

    cdef void add(self, Slice id) noexcept:
        cdef u64 bit = checksum(id, 0) & self.mask
        if self.bits != NULL:
            self.bits[bit >> 3] |= 1 << (bit & 7)
