from keyrange.keyfile.bytes cimport Buffer, Slice, u8, u32, u64
from keyrange.keyfile.reader cimport Block
from keyrange.layers.tuning cimport LEAF_SIZE

cdef enum:
    NONE = 0x7FFFFFFF  # In the place of an entry's number: there is no such entry.

# Entries are only ever added, so the first n of them are a version of the table. Such an n is called a bound.
ctypedef struct MemtableEntry:
    const u8* operation  # In the mapped log, or in a transaction's batch.
    u32 previous  # The same key's entry before this one, or NONE.
    # In a key's first entry: its newest one. In any other: the nearest earlier one that `outranks` it, or else the
    # first. Those shortcuts lead an old snapshot to its version of a key in far fewer steps than there are versions.
    u32 link

# A leaf's keys, side by side. The block's bytes follow in the same allocation.
ctypedef struct LeafCopy:
    Block block  # Without heads or values.
    u32 newest  # It is true for the bounds above this entry; NONE if the keys are too long for a block.

# Some neighbours in the order of a memtable's keys, which order.pyx keeps.
ctypedef struct Leaf:
    LeafCopy* copy  # Made when a scan meets a tombstone here, and dropped when one of the keys is written.
    u32 count
    u32 oldest  # The least of its entries. A cursor whose bound is not above that passes the whole leaf by.
    u32 shared  # How many first bytes are the same in all keys that belong here; NONE until `heads` is filled in.
    u32 heads[LEAF_SIZE]  # The next four bytes of each key, so that a search seldom has to read a key in the log.
    u32 entries[LEAF_SIZE]  # Each key's first entry.

ctypedef struct LeafSlot:
    u64 head  # Of the leaf's first key, after the memtable's `shared` bytes. The first leaf's is 0.
    Leaf* leaf

ctypedef struct Memtable:
    u64 tag
    u64 table
    MemtableEntry* entries
    u64* slots  # Hash table: 32 bits of hash, and the key's first entry plus one.
    u32 count  # Of entries.
    u32 slot_mask
    u32 keys  # Of distinct keys.
    u32 capacity  # Of `entries`.
    Slice name  # The table key.
    Buffer range_deletes  # The u32 numbers of the entries that are range deletes, which are not in `slots`.
    Buffer pending  # In a tenant's directory: the u32 offsets of the frames not yet applied to its memtables.
    u32 applied  # How many bytes of `pending` are done, so that applying can go on after an error.
    # The offset of the newest frame that has been applied to it; in a tenant's directory, that has been followed.
    u32 last_frame
    # In a tenant's directory: how many puts the applied frames have, and the bytes of their keys and values.
    u64 puts
    u64 put_bytes
    # A list of a tenant's memtables that starts at its directory, and goes on from the last written to the first.
    Memtable* newer
    Memtable* older
    # Kept by order.pyx: how many entries the order takes in, and a LeafSlot for each of its leaves.
    u32 ordered
    u32 shared  # How many first bytes are the same in the first keys of all leaves but the first.
    Buffer leaves
    size_t copies  # How many leaves have one.

cdef int apply(Memtable* memtable, const u8* operation) except -1 nogil
cdef int expect(Memtable* memtable, size_t operations) except -1 nogil
cdef u32 find(const Memtable* memtable, Slice key, u32 bound) noexcept nogil
cdef void prefetch_slot(const Memtable* memtable, Slice key) noexcept nogil
cdef u32 count_before(const Memtable* memtable, const u8* place) noexcept nogil
cdef void free_leaves(Memtable* memtable) noexcept nogil
cdef void destroy(Memtable* memtable) noexcept nogil


cdef inline u32 version(const Memtable* memtable, u32 first, u32 bound) noexcept nogil:
    """The newest entry below `bound` of the key whose first entry is `first`, or NONE."""
    cdef u32 entry = memtable.entries[first].link
    if first >= bound:
        return NONE
    while entry >= bound:
        if memtable.entries[entry].link >= bound:
            entry = memtable.entries[entry].link
        else:
            entry = memtable.entries[entry].previous
    return entry
