from keyrange.keyfile.bytes cimport Slice, load16, span, u8, u64
from keyrange.keyfile.indexpages cimport IndexPages, IndexPart, is_sound
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.rangeformat cimport DELETED, Fence, RangeFooter, filter_bits, filter_word
from keyrange.keyfile.readahead cimport Window
from keyrange.keyfile.syscalls cimport Mapping

# What one layer of a table knows about a key.
cdef enum:
    ABSENT = 0  # Nothing: older layers must be asked.
    FOUND = 1
    GONE = 2  # Deleted, whatever older layers hold.

ctypedef struct Block:
    const u8* data
    size_t size
    size_t rows
    Slice prefix
    const u8* heads
    const u8* slots

ctypedef struct Row:
    Slice suffix
    Slice value
    bint deleted

ctypedef struct Totals:
    long long rows
    long long bytes


cdef class Range:
    # What a lookup reads comes first, to share cache lines.
    cdef const u8* data
    cdef const u64* heads  # Of the fence keys.
    cdef const u64* offsets  # Where each block starts, and where the last one ends.
    cdef u8* checked  # For each block, whether it has passed its checksum.
    cdef Slice prefix
    cdef IndexPart search_part  # The heads and the offsets.
    cdef RangeFooter footer
    cdef IndexPart filter_part
    cdef const u64* filter  # Its "no" counts only if `filter_is_sound`.
    cdef IndexPart fence_part  # The fences and their keys.
    cdef const u8* fences
    cdef size_t fence_size  # From one fence to the next.
    cdef const u8* fence_keys
    cdef IndexPart sample_part
    cdef IndexPages pages  # All null unless the layout is PAGED_INDEX.
    cdef readonly size_t length
    cdef readonly u64 earliest  # No row expires before this time. It is 0 unless the range is TIMED.
    cdef readonly Intervals masks
    cdef Mapping mapping
    cdef object label  # Names the range in errors; or a function that makes the error from its reason.
    # ExtentLayer's costly counts: (start, stop) to the live (rows, bytes) of this range over all older ones. They
    # outlast generations, since merging what lies below changes none.
    cdef dict measured

    cdef int damaged(self, const char* reason) except -1 with gil
    cdef int read_index(self) except -1 nogil
    cdef int check_footer(self) except -1 nogil
    cdef int check_index(self) except -1 nogil
    cdef inline int require(self, IndexPart* part, const void* data, size_t size) except -1 nogil
    cdef int read_masks(self, Slice encoded) except -1
    cdef inline const Fence* fence(self, size_t index) except NULL nogil
    cdef int fence_key(self, size_t index, Slice* key) except -1 nogil
    cdef ssize_t page_for(self, u64 head) except -1 nogil
    cdef ssize_t block_for(self, Slice key) except -1 nogil
    cdef void prefetch_block(self, size_t index) noexcept nogil
    cdef inline int locate_block(self, size_t index, Block* block) except -1 nogil
    cdef int check_block(self, size_t index, Block* block) except -1 nogil
    cdef inline int read_block(self, size_t index, Block* block) except -1 nogil
    cdef int open_block(self, size_t index, Block* block) except -1 nogil
    cdef int enter_block(self, size_t index, Block* block, Window* window) except -1 nogil
    cdef int prefetch_row(self, size_t index, Slice key) except -1 nogil
    cdef ssize_t seek_in(self, Block* block, Slice key) except -1 nogil
    cdef int find_in(self, size_t index, Slice key, Slice* value) except -1 nogil
    cdef int find(self, Slice key, Slice* value) except -1 nogil
    cdef int totals_before(self, Slice key, Totals* totals) except -1 nogil
    cdef ssize_t rank(self, Slice key) except -1 nogil
    cdef ssize_t offset_of(self, Slice key) except -1 nogil
    cdef int check_rows(self) except -1 nogil


cdef void prefetch_rows(const Block* block, Slice key, size_t lines, bint reverse) noexcept nogil


cdef inline bint read_row(const Block* block, size_t index, Row* row) noexcept nogil:
    """Reads a block's row; False if its slot points outside the block. Only this and the next follow slots."""
    cdef const u8* slot = block.slots + 4 * index
    cdef size_t start = load16(slot), sized = load16(slot + 2)
    cdef size_t suffix = sized & (DELETED - 1)
    cdef size_t end = load16(slot + 4) if index + 1 < block.rows else block.size
    row.suffix = span(block.data + start, suffix)
    row.value = span(block.data + start + suffix, end - start - suffix)
    row.deleted = sized >= DELETED
    return start + suffix <= end <= block.size


cdef inline bint read_suffix(const Block* block, size_t index, Row* row) noexcept nogil:
    """`read_row` without the value."""
    cdef const u8* slot = block.slots + 4 * index
    cdef size_t start = load16(slot), sized = load16(slot + 2)
    row.suffix, row.deleted = span(block.data + start, sized & (DELETED - 1)), sized >= DELETED
    return start + row.suffix.size <= block.size


cdef inline bint may_hold(const u64* filter, u64 words, u64 hash) noexcept nogil:
    cdef u64 bits = filter_bits(hash)
    return filter[filter_word(hash, words)] & bits == bits


cdef inline bint filter_is_sound(Range range, u64 hash) noexcept nogil:
    """Whether the filter's word for `hash` passes its checksum. If not, searching the range still gives the answer."""
    return range.filter_part.checked or is_sound(
        &range.pages, &range.filter_part, range.filter + filter_word(hash, range.footer.filter_words), 8
    )
