"""A memtable's range deletes as masks.

Readers keep the masks that they started with, so new range deletes make new masks. To spare copying all the old ones
each time, those are kept as levels of growing size, and only the small levels are joined with the new.
"""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, append, contents, extend, load32, u8
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.writing.masking cimport add_in_any_order
from keyrange.layers.tuning cimport MASK_LEVEL_RATIO
from keyrange.log.frame cimport key_of, stop_of


cdef inline u32 range_delete(const Memtable* memtable, size_t index) noexcept:
    """The entry number of the memtable's range delete with this index."""
    return load32(memtable.range_deletes.data + 4 * index)


cdef size_t range_deletes_below(const Memtable* memtable, u32 bound) noexcept:
    cdef size_t low = 0, high = memtable.range_deletes.size // 4, middle
    while low < high:
        middle = (low + high) >> 1
        if range_delete(memtable, middle) < bound:
            low = middle + 1
        else:
            high = middle
    return low


cdef Intervals masks_of(const Memtable* memtable, size_t first, size_t end, Intervals older, owner):
    """The masks of the range deletes from index `first` up to `end`, over `older`. They keep `owner` alive."""
    cdef Intervals masks = Intervals(owner)
    cdef Buffer all = Buffer(NULL, 0, 0)
    cdef const u8* operation
    cdef size_t index
    try:
        for index in range(first, end):
            operation = memtable.entries[range_delete(memtable, index)].operation
            (<Interval*>extend(&all, sizeof(Interval)))[0] = Interval(
                key_of(operation), stop_of(operation), range_delete(memtable, index)
            )
        while older is not None and older.items.size <= MASK_LEVEL_RATIO * all.size:
            append(&all, contents(&older.items))
            older = older.older
        add_in_any_order(masks, &all)
    finally:
        free(all.data)
    masks.older, masks.range_deletes = older, end
    return masks
