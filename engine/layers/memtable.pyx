"""One table's operations in one log, indexed by key. Keys and values stay in the mapped log."""

from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport compare, extend, out_of_memory, prefetch, resized, store32
from keyrange.keyfile.checksum cimport checksum
from keyrange.log.frame cimport DELETE_RANGE, key_of, kind_of

import os

# The seed of the keys' hashes. It is unknown to tenants, so that none can choose keys that collide.
cdef u64 seed = int.from_bytes(os.urandom(8))


cdef inline u64* slot_for(const Memtable* memtable, Slice key, u32 hash) noexcept nogil:
    """The key's slot, or the empty one where it would go."""
    cdef u32 index = hash & memtable.slot_mask
    cdef u64 slot = memtable.slots[index]
    while slot:
        if slot >> 32 == hash and compare(key_of(memtable.entries[<u32>slot - 1].operation), key) == 0:
            break
        index = (index + 1) & memtable.slot_mask
        slot = memtable.slots[index]
    return memtable.slots + index


cdef int rehash(Memtable* memtable, size_t size) except -1 nogil:
    cdef u64* slots = <u64*>calloc(size, 8)
    cdef size_t old, index
    if slots == NULL:
        return out_of_memory()
    for old in range(<size_t>memtable.slot_mask + 1 if memtable.slots else 0):
        if memtable.slots[old]:
            index = memtable.slots[old] >> 32 & (size - 1)
            while slots[index]:
                index = (index + 1) & (size - 1)
            slots[index] = memtable.slots[old]
    free(memtable.slots)
    memtable.slots, memtable.slot_mask = slots, size - 1
    return 0


cdef int expect(Memtable* memtable, size_t operations) except -1 nogil:
    """Makes room for that many more operations, which may move `entries` and `slots`."""
    cdef size_t size = <size_t>memtable.slot_mask + 1
    if 2 * (memtable.keys + operations) > size:
        while 2 * (memtable.keys + operations) > size:
            size *= 2
        rehash(memtable, max(size, 4))
    if memtable.count + operations > memtable.capacity:
        size = max(2 * <size_t>memtable.capacity, memtable.count + operations)
        memtable.entries = <MemtableEntry*>resized(memtable.entries, size * sizeof(MemtableEntry))
        memtable.capacity = size
    return 0


cdef inline u64 scrambled(u64 number) noexcept nogil:
    number *= <u64>0x9E3779B97F4A7C15ULL
    return (number ^ number >> 32) * <u64>0xD6E8FEB86659FD93ULL


cdef inline bint outranks(u32 entry, u32 other) noexcept nogil:
    """An order of entries that is as good as random, as the heights in a skip list are."""
    return scrambled(entry) > scrambled(other)


cdef int apply(Memtable* memtable, const u8* operation) except -1 nogil:
    cdef u32 number = memtable.count, hash, first, earlier
    cdef u64* slot
    expect(memtable, 1)
    memtable.entries[number] = MemtableEntry(operation, NONE, number)
    if kind_of(operation) >= DELETE_RANGE:
        store32(extend(&memtable.range_deletes, 4), number)
    else:
        hash = <u32>checksum(key_of(operation), seed)
        slot = slot_for(memtable, key_of(operation), hash)
        if slot[0]:
            first = <u32>slot[0] - 1
            earlier = memtable.entries[number].previous = memtable.entries[first].link
            while earlier != first and not outranks(earlier, number):
                earlier = memtable.entries[earlier].link
            memtable.entries[number].link, memtable.entries[first].link = earlier, number
        else:
            slot[0] = <u64>hash << 32 | (number + 1)
            memtable.keys += 1
    memtable.count += 1
    return 0


cdef u32 find(const Memtable* memtable, Slice key, u32 bound) noexcept nogil:
    """The key's newest entry below `bound`, or NONE. Range deletes are for the caller to apply."""
    if memtable == NULL or memtable.slots == NULL:
        return NONE
    cdef u64 slot = slot_for(memtable, key, <u32>checksum(key, seed))[0]
    return version(memtable, <u32>slot - 1, bound) if slot else NONE


cdef void prefetch_slot(const Memtable* memtable, Slice key) noexcept nogil:
    if memtable != NULL and memtable.slots != NULL:
        prefetch(memtable.slots + (<u32>checksum(key, seed) & memtable.slot_mask))


cdef u32 count_before(const Memtable* memtable, const u8* place) noexcept nogil:
    """How many entries come before that place in the log."""
    cdef u32 low = 0, high = memtable.count, middle
    if high and memtable.entries[high - 1].operation < place:
        return high
    while low < high:
        middle = (low + high) >> 1
        if memtable.entries[middle].operation < place:
            low = middle + 1
        else:
            high = middle
    return low


cdef void free_leaves(Memtable* memtable) noexcept nogil:
    cdef LeafSlot* slots = <LeafSlot*>memtable.leaves.data
    cdef size_t index
    for index in range(memtable.leaves.size // sizeof(LeafSlot)):
        free(slots[index].leaf.copy)
        free(slots[index].leaf)
    memtable.leaves.size = memtable.ordered = memtable.copies = 0


cdef void destroy(Memtable* memtable) noexcept nogil:
    free_leaves(memtable)
    free(memtable.leaves.data)
    free(memtable.pending.data)
    free(memtable.range_deletes.data)
    free(memtable.slots)
    free(memtable.entries)
    free(memtable)
