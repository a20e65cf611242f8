"""The bytes of a range. docs/format.md is the full specification.

    block ... | heads | block offsets | fences | fence keys | shared prefix | masks | filter | footer

    block:  u16 rows | u16 prefix size | prefix | u32 head per row | slot per row | (suffix, value) per row
    head:   the first bytes of a row's suffix (4) or of a fence key (8), as a number that orders as they do
    slot:   u16 where the row starts | u16 suffix size, with DELETED set for a tombstone
"""

from keyrange.keyfile.bytes cimport u32, u64

cdef enum:
    RANGE_ALIGNMENT = 64
    BLOCK_HEADER = 4
    ROW_OVERHEAD = 8  # A row's head and slot.
    DELETED = 0x8000
    NO_STOP = 0xFFFF  # In the place of the size of a mask's stop: it has no end.

# What the index has for each block, beside its separator key.
ctypedef packed struct Fence:
    u64 checksum  # Of the block.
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
    u32 prefix_size  # Of the prefix that all the range's keys share, which the fence keys leave out.
    u64 checksum  # Of everything from the end of the blocks up to this field.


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
