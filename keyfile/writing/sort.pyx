"""A stable radix sort of keys. It works on 8-byte heads, so it seldom follows a pointer to a key."""

from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.keyfile.bytes cimport Slice, compare, head_of, leading_zeros, prefetch, resized, span
from keyrange.keyfile.tuning cimport INSERTION_LIMIT

cdef enum:
    BUCKETS = 256


cdef int sort_items(Item* items, size_t count) except -1 nogil:
    """Sorts `items` by key, keeping equal keys in their order. The caller need not fill in `head`."""
    cdef Item* spare = <Item*>resized(NULL, count * sizeof(Item))
    load_heads(items, count, 0)
    sort_from(items, spare, count, 0)
    free(spare)
    return 0


cdef inline Slice rest(const Item* item, size_t depth) noexcept nogil:
    """The item's key from byte `depth` on."""
    depth = min(depth, item.key_size)
    return span(item.key + depth, item.key_size - depth)


cdef bint load_heads(Item* items, size_t count, size_t depth) noexcept nogil:
    """Sets each head to its key's 8 bytes at `depth`. False if no key is longer than `depth`."""
    cdef size_t index
    cdef bint longer = False
    for index in range(count):
        if index + 8 < count:
            prefetch(items[index + 8].key + depth)
        items[index].head = head_of(rest(items + index, depth))
        longer |= items[index].key_size > depth
    return longer


cdef inline bint precedes(const Item* left, const Item* right) noexcept nogil:
    if left.head != right.head:
        return left.head < right.head
    return compare(span(left.key, left.key_size), span(right.key, right.key_size)) < 0


cdef void insertion_sort(Item* items, size_t count) noexcept nogil:
    cdef size_t index, hole
    cdef Item item
    for index in range(1, count):
        item, hole = items[index], index
        while hole and precedes(&item, items + hole - 1):
            items[hole] = items[hole - 1]
            hole -= 1
        items[hole] = item


cdef void sort_from(Item* items, Item* spare, size_t count, size_t depth) noexcept nogil:
    """Sorts keys that agree before `depth`, taking missing bytes as zeros. Their heads hold what follows."""
    cdef size_t[BUCKETS + 1] ends
    cdef size_t index, bucket, start, largest_start, largest_size
    cdef u64 differing
    cdef int shift
    cdef bint by_size = False
    while count > INSERTION_LIMIT:
        differing = 0
        for index in range(count):
            differing |= items[index].head ^ items[0].head
        if differing == 0:
            if by_size:
                return
            depth += 8
            if not load_heads(items, count, depth):
                # Only trailing zeros can tell these keys apart.
                by_size = True
                for index in range(count):
                    items[index].head = items[index].key_size
            continue

        shift = max(0, 56 - leading_zeros(differing))
        memset(ends, 0, sizeof(ends))
        for index in range(count):
            ends[(items[index].head >> shift & 255) + 1] += 1
        for bucket in range(BUCKETS):
            ends[bucket + 1] += ends[bucket]
        for index in range(count):
            bucket = items[index].head >> shift & 255
            spare[ends[bucket]] = items[index]
            ends[bucket] += 1
        memcpy(items, spare, count * sizeof(Item))

        # Looping on the largest bucket keeps the recursion logarithmic.
        start = largest_start = largest_size = 0
        for bucket in range(BUCKETS):
            count = ends[bucket] - start
            if count > largest_size:
                start, count, largest_start, largest_size = largest_start, largest_size, start, count
            if count > 1:
                sort_from(items + start, spare, count, depth)
            start = ends[bucket]
        items += largest_start
        count = largest_size
    insertion_sort(items, count)
