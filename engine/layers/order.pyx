"""A memtable's keys in order. Sorting waits for the first scan that needs it, so a put pays nothing.

The order is a list of short sorted leaves, each holding the numbers of keys' first entries.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from keyrange.keyfile.bytes cimport compare, extend, prefetch, reserve, resized, u8
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.writing.sort cimport Item, sort_items
from keyrange.layers.memtable cimport NONE, version
from keyrange.layers.tuning cimport LEAF_FILL, LEAF_SIZE, PREFETCH_DISTANCE, RESORT_DIVISOR, RESORT_SLACK
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of, value_of

ctypedef struct Leaf:
    u32 count
    u32 oldest  # The least of its entries. A cursor whose bound is not above that passes the whole leaf by.
    u32 entries[LEAF_SIZE]


cdef inline Leaf** leaves_of(const Memtable* memtable) noexcept nogil:
    return <Leaf**>memtable.leaves.data


cdef inline size_t leaf_count(const Memtable* memtable) noexcept nogil:
    return memtable.leaves.size // sizeof(Leaf*)


cdef inline Slice key_at(const Memtable* memtable, u32 entry) noexcept nogil:
    return key_of(memtable.entries[entry].operation)


cdef inline bint is_new_key(const Memtable* memtable, u32 entry) noexcept nogil:
    return memtable.entries[entry].previous == NONE and kind_of(memtable.entries[entry].operation) < DELETE_RANGE


cdef size_t locate(const Memtable* memtable, Slice key, size_t* leaf_index) noexcept nogil:
    """Sets `leaf_index` to the leaf that `key` belongs in, and returns the place there of the first key >= `key`.

    There must be a leaf.
    """
    cdef size_t low = 0, high = leaf_count(memtable) - 1, middle
    while low < high:
        middle = (low + high + 1) >> 1
        if compare(key_at(memtable, leaves_of(memtable)[middle].entries[0]), key) <= 0:
            low = middle
        else:
            high = middle - 1
    cdef Leaf* leaf = leaves_of(memtable)[low]
    leaf_index[0], low, high = low, 0, leaf.count
    while low < high:
        middle = (low + high) >> 1
        if compare(key_at(memtable, leaf.entries[middle]), key) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef Leaf* add_leaf(Memtable* memtable, size_t index) except NULL nogil:
    reserve(&memtable.leaves, sizeof(Leaf*))
    cdef Leaf* leaf = <Leaf*>resized(NULL, sizeof(Leaf))
    extend(&memtable.leaves, sizeof(Leaf*))
    cdef Leaf** place = leaves_of(memtable) + index
    memmove(place + 1, place, (leaf_count(memtable) - 1 - index) * sizeof(Leaf*))
    place[0], leaf.count, leaf.oldest = leaf, 0, NONE
    return leaf


cdef void find_oldest(Leaf* leaf) noexcept nogil:
    cdef size_t index
    leaf.oldest = NONE
    for index in range(leaf.count):
        leaf.oldest = min(leaf.oldest, leaf.entries[index])


cdef int insert(Memtable* memtable, u32 entry) except -1 nogil:
    cdef size_t index = 0, place = locate(memtable, key_at(memtable, entry), &index)
    cdef Leaf* leaf = leaves_of(memtable)[index]
    cdef Leaf* upper
    if leaf.count == LEAF_SIZE:
        upper = add_leaf(memtable, index + 1)
        upper.count = LEAF_SIZE // 2
        leaf.count -= upper.count
        memcpy(upper.entries, leaf.entries + leaf.count, 4 * upper.count)
        find_oldest(leaf)
        find_oldest(upper)
        if place > leaf.count:
            leaf, place = upper, place - leaf.count
    memmove(leaf.entries + place + 1, leaf.entries + place, 4 * (leaf.count - place))
    leaf.entries[place] = entry
    leaf.count += 1
    return 0


cdef int rebuild(Memtable* memtable) except -1 nogil:
    cdef Item* items = <Item*>resized(NULL, memtable.keys * sizeof(Item))
    cdef size_t count = 0, index
    cdef Leaf* leaf = NULL
    cdef Slice key
    for index in range(memtable.count):
        if is_new_key(memtable, index):
            key = key_at(memtable, index)
            items[count] = Item(0, key.data, key.size, index)
            count += 1
    sort_items(items, count)
    for index in range(leaf_count(memtable)):
        free(leaves_of(memtable)[index])
    memtable.leaves.size = memtable.ordered = 0
    for index in range(count):
        if index % LEAF_FILL == 0:
            leaf = add_leaf(memtable, leaf_count(memtable))
        leaf.entries[leaf.count] = items[index].payload
        leaf.oldest = min(leaf.oldest, items[index].payload)
        leaf.count += 1
    free(items)
    memtable.ordered = memtable.count
    return 0


cdef int bring_up_to_date(Memtable* memtable) except -1 nogil:
    cdef u32 unordered = memtable.count - memtable.ordered
    if memtable.keys == 0:
        return 0  # It has only range deletes, which a rebuild would go through for nothing each time.
    if leaf_count(memtable) == 0 or unordered > memtable.ordered // RESORT_DIVISOR + RESORT_SLACK:
        return rebuild(memtable)
    while memtable.ordered < memtable.count:
        if is_new_key(memtable, memtable.ordered):
            insert(memtable, memtable.ordered)
        memtable.ordered += 1
    return 0


cdef ssize_t keys_between(Memtable* memtable, u32 bound, Slice start, Slice stop) except -1:
    """About how many keys lie in [start, stop). Deleted keys and those newer than `bound` count too."""
    cdef size_t first_leaf = 0, last_leaf = 0, index
    if bound == 0 or memtable.keys == 0 or (start.size == 0 and stop.data == NULL):
        return memtable.keys if bound else 0
    if memtable.ordered < bound:
        bring_up_to_date(memtable)
    if leaf_count(memtable) == 0:
        return 0
    cdef ssize_t count = -<ssize_t>locate(memtable, start, &first_leaf)
    if stop.data == NULL:
        last_leaf = leaf_count(memtable)
    else:
        count += locate(memtable, stop, &last_leaf)
    if last_leaf > first_leaf + 4:
        return count + (last_leaf - first_leaf) * LEAF_FILL
    for index in range(first_leaf, last_leaf):
        count += leaves_of(memtable)[index].count
    return max(count, 0)


@cython.final
cdef class MemtableCursor(Cursor):
    """Sees the entries below `bound`. Over a memtable that others use, it must be moved with the GIL."""

    cdef int seek(self, Slice target) except -1 nogil:
        cdef Memtable* memtable = self.memtable
        self.valid = False
        if memtable.ordered < self.bound:
            bring_up_to_date(memtable)
        self.ordered = memtable.ordered
        if leaf_count(memtable) == 0:
            return 0
        if target.data != NULL:
            self.place = locate(memtable, target, &self.leaf)
        elif self.reverse:
            self.leaf = leaf_count(memtable) - 1
            self.place = leaves_of(memtable)[self.leaf].count
        else:
            self.leaf = self.place = 0
        self.place -= self.reverse
        return self.settle()

    cdef int step(self) except -1 nogil:
        if self.ordered != self.memtable.ordered:
            # A later scan has added keys, and the leaves have shifted.
            self.place = locate(self.memtable, self.key, &self.leaf)
            self.ordered = self.memtable.ordered
        self.place += -1 if self.reverse else 1
        return self.settle()

    cdef int settle(self) except -1 nogil:
        """Goes on from `place` to the first key that has an entry below `bound`, and makes that the current row."""
        cdef Leaf* leaf = leaves_of(self.memtable)[self.leaf]
        cdef size_t direction = -1 if self.reverse else 1, ahead
        cdef const u8* operation
        cdef Interval* mask
        cdef u32 entry = NONE
        while entry == NONE:
            # One past either end is out of range, since both numbers are unsigned.
            while self.place >= leaf.count or leaf.oldest >= self.bound:
                self.leaf += direction
                if self.leaf >= leaf_count(self.memtable):
                    self.valid = False
                    return 0
                leaf = leaves_of(self.memtable)[self.leaf]
                self.place = leaf.count - 1 if self.reverse else 0
            entry = version(self.memtable, leaf.entries[self.place], self.bound)
            if entry == NONE:
                self.place += direction
        ahead = self.place + direction * PREFETCH_DISTANCE
        if ahead < leaf.count:
            operation = self.memtable.entries[leaf.entries[ahead]].operation
            prefetch(operation)
            prefetch(operation + 64)
            prefetch(operation + 128)
        operation = self.memtable.entries[entry].operation
        self.key, self.value, self.valid = key_of(operation), value_of(operation), True
        self.deleted = kind_of(operation) != PUT
        if self.masks is not None:
            mask = self.masks.covering(self.key)
            self.deleted |= mask != NULL and mask.stamp > entry
        return 0
