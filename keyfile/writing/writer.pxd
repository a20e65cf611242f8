from keyrange.keyfile.bytes cimport Buffer, Slice, u64
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.rangeformat cimport RangeFooter
from keyrange.keyfile.writing.output cimport Output


cdef class RangeWriter:
    cdef readonly Output output
    cdef readonly object folder
    cdef size_t block_size
    cdef u64 start  # Where the current range starts in `output`.
    cdef bint filtered  # Whether the range gets a Bloom filter.
    cdef bint timed  # Whether the values of this range and the next start with an expiry.
    cdef u64 earliest
    cdef RangeFooter footer
    cdef Buffer staged  # The whole keys and values of the block being filled.
    cdef Buffer staged_rows  # A StagedRow for each of them.
    cdef size_t staged_size  # Their bytes plus ROW_OVERHEAD for each, which is held against `block_size`.
    cdef Buffer first_key  # Of the range.
    cdef Buffer last_key  # Of the last finished block.
    cdef Buffer filter
    cdef Buffer page_array  # The samples, and then the page checksums, until they are written.
    cdef Output block_notes  # Spools a BlockNote for each finished block, from which the index is written.
    cdef Output hashes  # Spools each key's hash, since the filter's size is known only at the end.

    cdef void begin(self, bint filtered) noexcept nogil
    cdef int add(self, Slice key, Slice value, bint deleted) except -1 nogil
    cdef int write_block(self) except -1 nogil
    cdef int write_fences(self) except -1 nogil
    cdef int write_masks(self, Intervals masks) except -1 nogil
    cdef size_t filter_words(self) noexcept nogil
    cdef int write_filter(self) except -1 nogil
    cdef int write_pages(self, u64 heads) except -1 nogil
    cdef int finish(self, Intervals masks) except -1 nogil
