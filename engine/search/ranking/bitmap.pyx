"""A one-hash Bloom filter of the ids in some entries of an index. A walk of another index skips all other ids."""

cimport cython
from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport after, compare_prefix, leading_zeros, out_of_memory, slice_of
from keyrange.keyfile.cursor cimport Cursor
from keyrange.search.tuning cimport BITS_PER_ID


@cython.final
cdef class IdBitmap:
    """The ids of the `count` entries that begin with `start`. Each id follows an entry's first `id_offset` bytes.

    It lets every id pass until it is built, which the sieve does only once that has become worth it.
    """

    def __init__(self, Layer entries, bytes start not None, size_t id_offset, size_t count):
        self.entries, self.start, self.id_offset, self.count = entries, start, id_offset, count

    def __dealloc__(self):
        free(self.bits)

    cdef int build(self) except -1 with gil:
        cdef Slice start = slice_of(self.start)

        cdef u64 bit
        cdef Cursor cursor = Cursor() if self.entries is None else self.entries.merged(False)
        self.mask = <u64>-1 >> leading_zeros(BITS_PER_ID * self.count | 63)
        self.bits = <u8*>calloc(self.mask // 8 + 1, 1)
        if self.bits == NULL:
            return out_of_memory()
        cursor.seek(start)
        while cursor.valid and cursor.key.size >= self.id_offset and not compare_prefix(cursor.key, start):
            bit = checksum(after(cursor.key, self.id_offset), 0) & self.mask
            self.bits[bit >> 3] |= 1 << (bit & 7)
            cursor.step()
        return 0
