from keyrange.keyfile.bytes cimport u8, u32, u64

ctypedef struct Item:
    u64 head  # The 8 bytes of the key that the sort is working on, as a number.
    const u8* key
    u32 key_size
    u32 payload  # The caller's own; the sort only carries it along.

cdef int sort_items(Item* items, size_t count) except -1 nogil
