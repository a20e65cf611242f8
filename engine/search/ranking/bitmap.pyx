"""A bitmap of the hashed ids in one term's postings, which spares another index's walk most of its fetches."""

cimport cython
from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport after, compare_prefix, leading_zeros, out_of_memory, slice_of
from keyrange.keyfile.cursor cimport Cursor
from keyrange.search.text.tokens cimport POSTING_DETAILS


@cython.final
cdef class IdBitmap:
    """It lets every id pass until it is built. `count` is the number of the term's postings."""

    def __init__(self, Layer postings, bytes term not None, size_t count):
        self.postings, self.start, self.count = postings, term + b"\0", count

    def __dealloc__(self):
        free(self.bits)

    cdef int build(self) except -1 with gil:
        cdef Slice start = slice_of(self.start)
        cdef size_t header = start.size - 1 + POSTING_DETAILS
        cdef u64 bit
        cdef Cursor cursor = Cursor() if self.postings is None else self.postings.merged(False)
        # 32 to 64 bits for each, so that few other ids pass.
        self.mask = <u64>-1 >> leading_zeros(32 * self.count | 63)
        self.bits = <u8*>calloc(self.mask // 8 + 1, 1)
        if self.bits == NULL:
            return out_of_memory()
        cursor.seek(start)
        while cursor.valid and cursor.key.size >= header and not compare_prefix(cursor.key, start):
            bit = checksum(after(cursor.key, header), 0) & self.mask
            self.bits[bit >> 3] |= 1 << (bit & 7)
            cursor.step()
        return 0
