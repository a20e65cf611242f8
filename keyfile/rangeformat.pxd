"""The bytes of a range. docs/format.md is the full specification.

    block ... | heads | block offsets | fences | fence keys | shared prefix | masks | filter | footer

    block:  u16 rows | u16 prefix size | prefix | u32 head per row | slot per row | (suffix, value) per row | checksum
    head:   the first bytes of a row's suffix (4) or of a fence key (8), as a number that orders as they do
    slot:   u16 where the row starts | u16 suffix size, with DELETED set for a tombstone

In a PAGED_INDEX, the heads and the block offsets each start a page, and two arrays come before the footer: the
samples, which are the first head of each page of heads, and a checksum for each page up to the samples' end.

In a TIMED range each value starts with the time at which its row expires, and the earliest is just before the footer.
"""

from keyrange.keyfile.bytes cimport Slice, load64, span, u8, u16, u32, u64

cdef enum:
    RANGE_ALIGNMENT = 64
    BLOCK_HEADER = 4
    ROW_OVERHEAD = 8  # A row's head and slot.
    DELETED = 0x8000
    NO_STOP = 0xFFFF  # In the place of the size of a mask's stop: it has no end.
    BLOCK_CHECKSUM = 8
    PAGE = 4096
    HEADS_PER_PAGE = PAGE // 8

# The layouts of a range.
cdef enum:
    FORMAT_1 = 0  # As WHOLE_INDEX, but each block's checksum comes before its Fence and not after its rows.
    WHOLE_INDEX = 1  # The footer's checksum covers the index.
    PAGED_INDEX = 2
    TIMED = 0x80  # A flag that is added to either of the last two.

cdef enum:
    EXPIRY_SIZE = 8

cdef extern from *:
    # The expiry of a row that has none. Others are in microseconds since 1970.
    const u64 NEVER "0xFFFFFFFFFFFFFFFFull"

# What the index has for each block, beside its separator key.
ctypedef packed struct Fence:
    u64 rows_before  # The live rows in earlier blocks.
    u64 bytes_before  # The bytes of those rows' keys and values.
    u64 key_end  # Where its key ends among the fence keys. It starts where the one before ends.

ctypedef packed struct RangeFooter:
    u64 blocks
    u64 blocks_size
    u64 rows  # Live ones: tombstones are counted apart.
    u64 live_bytes
    u64 tombstones
    u64 fence_keys_size
    u64 masks_size
    u32 filter_words
    u16 prefix_size  # Of the prefix that all the range's keys share, which the fence keys leave out.
    u8 layout
    u8 gap  # In a PAGED_INDEX, how many times RANGE_ALIGNMENT the heads were moved on to start a page of the file.
    u64 checksum  # Of everything up to this field, from the end of the page checksums, or else of the blocks.


cdef inline u64 expiry_of(Slice value) noexcept nogil:
    """For a row of a table whose rows expire."""
    return load64(value.data) if value.size >= EXPIRY_SIZE else NEVER


cdef inline size_t pages_in(size_t size) noexcept nogil:
    return (size + PAGE - 1) // PAGE


cdef inline Slice page_of(Slice index, size_t page) noexcept nogil:
    """One page of a PAGED_INDEX. The last may be short."""
    return span(index.data + page * PAGE, min(index.size - page * PAGE, <size_t>PAGE))


cdef inline u64 filter_word(u64 hash, u64 words) noexcept nogil:
    """Which of the Bloom filter's words has the bits of the key with this hash."""
    return ((hash >> 32) * words) >> 32


cdef inline u64 filter_bits(u64 hash) noexcept nogil:
    """The five bits that a key sets in the filter. All are in one word, so a probe is one cache miss."""
    cdef u64 one = 1
    return (
        one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63)
        | one << (hash >> 18 & 63) | one << (hash >> 24 & 63)
    )
