from keyrange.keyfile.bytes cimport Buffer, Slice, u8, u32, u64

cdef enum:
    NONE = 0x7FFFFFFF

# Entries are only ever added, so "the first n entries" is a version of the table.
ctypedef struct MemtableEntry:
    const u8* operation
    u32 previous  # The same key's version before this one.
    u32 latest  # In a key's first entry: its newest one.

ctypedef struct Memtable:
    u64 tag
    u64 table
    MemtableEntry* entries
    u64* slots  # Hash table: 32 bits of hash, and the key's first entry plus one.
    u32 count
    u32 slot_mask
    u32 keys
    u32 capacity
    Slice name
    Buffer range_deletes  # Their entries' numbers.
    Buffer pending  # In a tenant's directory: offsets of the frames not yet applied to its memtables.
    u32 applied
    u32 last_frame
    # Kept by order.pyx.
    u32 ordered
    Buffer leaves

cdef int apply(Memtable* memtable, const u8* operation) except -1 nogil
cdef int expect(Memtable* memtable, size_t operations) except -1 nogil
cdef u32 find(const Memtable* memtable, Slice key, u32 bound) noexcept nogil
cdef void prefetch_slot(const Memtable* memtable, Slice key) noexcept nogil
cdef u32 count_before(const Memtable* memtable, const u8* place) noexcept nogil
cdef void destroy(Memtable* memtable) noexcept nogil


cdef inline u32 version(const Memtable* memtable, u32 first, u32 bound) noexcept nogil:
    """The newest of a key's entries below `bound`, or NONE."""
    cdef u32 entry = memtable.entries[first].latest
    if first >= bound:
        return NONE
    while entry >= bound:
        entry = memtable.entries[entry].previous
    return entry
