"""The bytes of a range. docs/format.md is the full specification.

    block ... | heads | block offsets | fences | fence keys | shared prefix | masks | filter | footer

    block:  u16 rows | u16 prefix size | prefix | u32 head per row | slot per row | (suffix, value) per row
    slot:   u16 where the row starts | u16 suffix size, with DELETED set for a tombstone
"""

from keyrange.keyfile.bytes cimport u32, u64

cdef enum:
    RANGE_ALIGNMENT = 64
    BLOCK_HEADER = 4
    ROW_OVERHEAD = 8
    DELETED = 0x8000
    NO_STOP = 0xFFFF

ctypedef packed struct Fence:
    u64 checksum
    u64 rows_before
    u64 bytes_before
    u64 key_end

ctypedef packed struct RangeFooter:
    u64 blocks
    u64 blocks_size
    u64 rows
    u64 live_bytes
    u64 tombstones
    u64 fence_keys_size
    u64 masks_size
    u32 filter_words
    u32 prefix_size
    u64 checksum


cdef inline u64 filter_word(u64 hash, u64 words) noexcept nogil:
    return ((hash >> 32) * words) >> 32


cdef inline u64 filter_bits(u64 hash) noexcept nogil:
    """All five bits of a key are in one word, so a probe is one cache miss."""
    cdef u64 one = 1
    return (
        one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63)
        | one << (hash >> 18 & 63) | one << (hash >> 24 & 63)
    )
