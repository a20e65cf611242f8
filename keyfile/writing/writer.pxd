from keyrange.keyfile.bytes cimport Buffer, Slice, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.rangeformat cimport RangeFooter
from keyrange.keyfile.writing.output cimport Output


cdef class RangeWriter:
    cdef readonly Output output
    cdef readonly object folder
    cdef size_t block_size
    cdef u64 start
    cdef bint filtered
    cdef RangeFooter footer
    cdef Buffer staged
    cdef Buffer staged_rows
    cdef size_t staged_size
    cdef Buffer first_key
    cdef Buffer last_key
    cdef Buffer filter
    cdef Output blocks
    cdef Output hashes

    cdef void begin(self, bint filtered) noexcept nogil
    cdef int add(self, Slice key, Slice value, bint deleted) except -1 nogil
    cdef int add_all(self, Cursor cursor, bint purge) except -1 nogil
    cdef int write_block(self) except -1 nogil
    cdef int write_fences(self) except -1 nogil
    cdef int write_masks(self, Intervals masks) except -1 nogil
    cdef int write_filter(self) except -1 nogil
    cdef int finish(self, Intervals masks) except -1 nogil
