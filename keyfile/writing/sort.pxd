from keyrange.keyfile.bytes cimport u8, u32, u64

ctypedef struct Item:
    u64 head
    const u8* key
    u32 key_size
    u32 payload

cdef int sort_items(Item* items, size_t count) except -1 nogil
