"""A memtable's keys in order. Sorting waits for the first scan that needs it, so a put pays nothing.

The order is a list of short sorted leaves, each holding the numbers of keys' first entries. A leaf also has
the heads of its keys, for searches, and may have a copy of the keys, for passing their tombstones.
"""

cimport cython
from libc.stdint cimport UINT16_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove

from keyrange.keyfile.bytes cimport (after, append, compare, compare_prefix, contents, copy, extend, head_of, prefetch,
                                     reserve, resized, shared_prefix, span, store16, u8, u64)
from keyrange.keyfile.cursor cimport FIND_BLOCK, FIND_ROW, seek_by_stages
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.rangeformat cimport DELETED
from keyrange.keyfile.reader cimport Block, Row, read_suffix
from keyrange.keyfile.writing.sort cimport Item, sort_items
from keyrange.layers.memtable cimport NONE, Leaf, LeafCopy, LeafSlot, MemtableEntry, free_leaves, version
from keyrange.layers.tuning cimport (LEAF_FILL, LEAF_SIZE, PREFETCH_DISTANCE, RESORT_DIVISOR, RESORT_SLACK,
                                     TOMBSTONES_BEFORE_COPY)
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of, value_of


cdef inline LeafSlot* slots_of(const Memtable* memtable) noexcept nogil:
    return <LeafSlot*>memtable.leaves.data


cdef inline Leaf* leaf_at(const Memtable* memtable, size_t index) noexcept nogil:
    return slots_of(memtable)[index].leaf


cdef inline size_t leaf_count(const Memtable* memtable) noexcept nogil:
    return memtable.leaves.size // sizeof(LeafSlot)


cdef inline Slice key_at(const Memtable* memtable, u32 entry) noexcept nogil:
    return key_of(memtable.entries[entry].operation)


cdef inline bint is_new_key(const Memtable* memtable, u32 entry) noexcept nogil:
    return memtable.entries[entry].previous == NONE and kind_of(memtable.entries[entry].operation) < DELETE_RANGE


cdef inline Slice first_key(const Memtable* memtable, size_t index) noexcept nogil:
    """Where a leaf starts. Only in the first leaf can a later key come before it."""
    return key_at(memtable, leaf_at(memtable, index).entries[0])


cdef inline u32 head_in(const Leaf* leaf, Slice key) noexcept nogil:
    return head_of(after(key, leaf.shared)) >> 32


cdef size_t leaf_for(const Memtable* memtable, Slice key) noexcept nogil:
    """The index of the leaf that `key` belongs in. There must be a leaf."""
    cdef const LeafSlot* slots = slots_of(memtable)
    cdef size_t low = 0, left = leaf_count(memtable), half
    if left == 1:
        return 0
    cdef int side = compare_prefix(key, span(first_key(memtable, 1).data, memtable.shared))
    if side:
        return 0 if side < 0 else left - 1
    cdef u64 head = head_of(after(key, memtable.shared))
    while left > 1:
        half = left >> 1
        if slots[low + half].head != head:
            low += half & -<size_t>(slots[low + half].head < head)
        elif compare(first_key(memtable, low + half), key) <= 0:
            low += half
        left -= half
    return low


cdef void fill_heads(const Memtable* memtable, size_t index) noexcept nogil:
    """Waits for the first search in the leaf, since a flush only walks through it."""
    cdef Leaf* leaf = leaf_at(memtable, index)
    cdef size_t place
    leaf.shared = 0
    if 0 < index < leaf_count(memtable) - 1:
        leaf.shared = shared_prefix(first_key(memtable, index), first_key(memtable, index + 1))
    for place in range(leaf.count):
        prefetch(memtable.entries[leaf.entries[place]].operation)
    for place in range(leaf.count):
        leaf.heads[place] = head_in(leaf, key_at(memtable, leaf.entries[place]))


cdef size_t place_in(const Memtable* memtable, size_t index, Slice key) noexcept nogil:
    """The place of the first key >= `key`, in the leaf that it belongs in."""
    cdef Leaf* leaf = leaf_at(memtable, index)
    cdef size_t low = 0, left = leaf.count + 1, half, last
    if leaf.shared == NONE:
        fill_heads(memtable, index)
    cdef u32 head = head_in(leaf, key)
    while left > 1:
        half = left >> 1
        last = low + half - 1
        if leaf.heads[last] != head:
            low += half & -<size_t>(leaf.heads[last] < head)
        elif compare(key_at(memtable, leaf.entries[last]), key) < 0:
            low += half
        left -= half
    return low


cdef size_t locate(const Memtable* memtable, Slice key, size_t* leaf_index) noexcept nogil:
    """Sets `leaf_index` to the leaf that `key` belongs in, and returns the place there of the first key >= `key`."""
    cdef size_t at
    leaf_index[0] = leaf_for(memtable, key)
    for at in range(0, sizeof(Leaf), 64):
        prefetch(<u8*>leaf_at(memtable, leaf_index[0]) + at)
    return place_in(memtable, leaf_index[0], key)


cdef Leaf* add_leaf(Memtable* memtable, size_t index) except NULL nogil:
    """Adds an empty leaf. Once it has keys, `set_slot_heads` must follow."""
    reserve(&memtable.leaves, sizeof(LeafSlot))
    cdef Leaf* leaf = <Leaf*>resized(NULL, sizeof(Leaf))
    extend(&memtable.leaves, sizeof(LeafSlot))
    cdef LeafSlot* slot = slots_of(memtable) + index
    memmove(slot + 1, slot, (leaf_count(memtable) - 1 - index) * sizeof(LeafSlot))
    slot[0] = LeafSlot(0, leaf)
    leaf.copy, leaf.count, leaf.oldest, leaf.shared = NULL, 0, NONE, NONE
    return leaf


cdef void set_slot_heads(Memtable* memtable, size_t first, size_t end) noexcept nogil:
    """Gives the new leaves from `first` up to `end` their heads; and all the others too, if `shared` has changed."""
    cdef size_t count = leaf_count(memtable), index
    if count < 2:
        return
    cdef size_t shared = shared_prefix(first_key(memtable, 1), first_key(memtable, count - 1))
    if shared != memtable.shared:
        memtable.shared, first, end = shared, 1, count
    for index in range(first, end):
        slots_of(memtable)[index].head = head_of(after(first_key(memtable, index), shared))


cdef void find_oldest(Leaf* leaf) noexcept nogil:
    cdef size_t index
    leaf.oldest = NONE
    for index in range(leaf.count):
        leaf.oldest = min(leaf.oldest, leaf.entries[index])


cdef LeafCopy* copy_keys(const Memtable* memtable, const Leaf* leaf) noexcept nogil:
    """The leaf's keys, and which are deleted, as of the memtable's `ordered` entries. NULL if there is no memory."""
    cdef (const u8*)[LEAF_SIZE] operations
    cdef u32 newest = 0, entry
    cdef size_t place
    cdef Slice suffix
    for place in range(leaf.count):
        prefetch(memtable.entries + leaf.entries[place])
    for place in range(leaf.count):
        entry = version(memtable, leaf.entries[place], memtable.ordered)
        newest, operations[place] = max(newest, entry), memtable.entries[entry].operation
        prefetch(operations[place])
    cdef Slice prefix = key_of(operations[0])
    prefix.size = shared_prefix(prefix, key_of(operations[leaf.count - 1]))
    cdef size_t at = 4 * leaf.count + prefix.size, size = at
    for place in range(leaf.count):
        size += key_of(operations[place]).size - prefix.size
    cdef bint fits = size <= UINT16_MAX
    cdef LeafCopy* made = <LeafCopy*>malloc(sizeof(LeafCopy) + (size if fits else 0))
    if made == NULL:
        return NULL
    made.newest = newest if fits else NONE
    if fits:
        data = <u8*>(made + 1)
        made.block = Block(data, size, leaf.count, span(data + 4 * leaf.count, prefix.size), NULL, data)
        copy(data + 4 * leaf.count, prefix)
        for place in range(leaf.count):
            suffix = after(key_of(operations[place]), prefix.size)
            store16(data + 4 * place, at)
            store16(data + 4 * place + 2, suffix.size | (0 if kind_of(operations[place]) == PUT else DELETED))
            copy(data + at, suffix)
            at += suffix.size
    return made


cdef void drop_copy(Memtable* memtable, size_t index) noexcept nogil:
    cdef Leaf* leaf = leaf_at(memtable, index)
    if leaf.copy != NULL:
        free(leaf.copy)
        leaf.copy = NULL
        memtable.copies -= 1


cdef int split(Memtable* memtable, size_t index) except -1 nogil:
    cdef Leaf* leaf = leaf_at(memtable, index)
    cdef Leaf* upper = add_leaf(memtable, index + 1)
    upper.count = leaf.count // 2
    leaf.count -= upper.count
    leaf.shared = NONE
    memcpy(upper.entries, leaf.entries + leaf.count, 4 * upper.count)
    find_oldest(leaf)
    find_oldest(upper)
    set_slot_heads(memtable, index + 1, index + 2)
    return 0


cdef int insert(Memtable* memtable, u32 entry) except -1 nogil:
    cdef Slice key = key_at(memtable, entry)
    cdef size_t index = leaf_for(memtable, key)
    drop_copy(memtable, index)
    if leaf_at(memtable, index).count == LEAF_SIZE:
        split(memtable, index)
        index = leaf_for(memtable, key)
    cdef size_t place = place_in(memtable, index, key)
    cdef Leaf* leaf = leaf_at(memtable, index)
    memmove(leaf.entries + place + 1, leaf.entries + place, 4 * (leaf.count - place))
    memmove(leaf.heads + place + 1, leaf.heads + place, 4 * (leaf.count - place))
    leaf.entries[place], leaf.heads[place] = entry, head_in(leaf, key)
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
    free_leaves(memtable)
    try:
        for index in range(count):
            if index % LEAF_FILL == 0:
                leaf = add_leaf(memtable, leaf_count(memtable))
            leaf.entries[leaf.count] = items[index].payload
            leaf.oldest = min(leaf.oldest, items[index].payload)
            leaf.count += 1
    finally:
        free(items)
        set_slot_heads(memtable, 1, leaf_count(memtable))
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
        elif memtable.copies:
            drop_copy(memtable, leaf_for(memtable, key_at(memtable, memtable.ordered)))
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
        count += leaf_at(memtable, index).count
    return max(count, 0)


@cython.final
@cython.no_gc
cdef class MemtableCursor(Cursor):
    """Sees the entries below `bound`. Over a memtable that others use, it must be moved with the GIL."""

    def __dealloc__(self):
        free(self.copied_key.data)

    cdef int seek(self, Slice target) except -1 nogil:
        return seek_by_stages(self, target)

    cdef int seek_stage(self, Slice target, int stage) except -1 nogil:
        cdef Memtable* memtable = self.memtable
        cdef size_t distance
        self.valid = False
        if memtable.ordered < self.bound:
            bring_up_to_date(memtable)
        if leaf_count(memtable) == 0:
            return 0
        # A row is one pointer further away than in a range, so the leaf is searched a stage earlier than a block is.
        if stage == FIND_BLOCK:
            self.ordered = memtable.ordered
            if target.data != NULL:
                self.place = locate(memtable, target, &self.leaf)
            elif self.reverse:
                self.leaf = leaf_count(memtable) - 1
                self.place = leaf_at(memtable, self.leaf).count
            else:
                self.leaf = self.place = 0
            self.place -= self.reverse
            for distance in range(3):
                prefetch(self.entry_ahead(distance))
        elif stage == FIND_ROW:
            self.expect_row(0)
            self.expect_row(1)
        else:
            self.settle()
        return 0

    cdef inline const MemtableEntry* entry_ahead(self, size_t distance) noexcept nogil:
        """The first entry of the key that is that far ahead; NULL if that is in another leaf."""
        cdef Leaf* leaf = leaf_at(self.memtable, self.leaf)
        cdef size_t place = self.place + (-distance if self.reverse else distance)
        return self.memtable.entries + leaf.entries[place] if place < leaf.count else NULL

    cdef inline void expect_row(self, size_t distance) noexcept nogil:
        cdef const MemtableEntry* entry = self.entry_ahead(distance)
        if entry != NULL:
            prefetch(entry.operation)
            prefetch(entry.operation + 64)
            prefetch(entry.operation + 128)

    cdef int step(self) except -1 nogil:
        if self.ordered != self.memtable.ordered:
            # A later scan has added keys, and the leaves have shifted.
            self.place = locate(self.memtable, self.key, &self.leaf)
            self.ordered = self.memtable.ordered
        self.place += -1 if self.reverse else 1
        prefetch(self.entry_ahead(2 * PREFETCH_DISTANCE))
        self.expect_row(PREFETCH_DISTANCE)
        return self.settle()

    cdef const Block* current_block(self, size_t* row) noexcept nogil:
        if self.ordered != self.memtable.ordered:
            return NULL
        cdef Leaf* leaf = leaf_at(self.memtable, self.leaf)
        self.tombstones_met += self.deleted
        if leaf.copy == NULL and self.deleted and self.tombstones_met >= TOMBSTONES_BEFORE_COPY:
            leaf.copy = copy_keys(self.memtable, leaf)
            self.memtable.copies += leaf.copy != NULL
        row[0] = self.place
        return self.copy_of(leaf)

    cdef inline const Block* copy_of(self, const Leaf* leaf) noexcept nogil:
        return &leaf.copy.block if leaf.copy != NULL and leaf.copy.newest < self.bound else NULL

    cdef int skip_rows(self, size_t count) except -1 nogil:
        cdef Row row
        self.place += -count if self.reverse else count
        if not self.find_leaf():
            return 0
        cdef const Block* block = self.copy_of(leaf_at(self.memtable, self.leaf))
        if block == NULL or not (read_suffix(block, self.place, &row) and row.deleted):
            return self.settle()
        # A tombstone needs no visit to the log. Its key is copied, since the block may go before the next move.
        self.copied_key.size = 0
        append(&self.copied_key, block.prefix)
        append(&self.copied_key, row.suffix)
        self.key, self.value, self.deleted = contents(&self.copied_key), span(NULL, 0), True
        return 0

    cdef inline bint find_leaf(self) noexcept nogil:
        """Goes on to a leaf that has keys below `bound`, unless `place` is in one. False if there is none."""
        cdef Leaf* leaf = leaf_at(self.memtable, self.leaf)
        # One past either end is out of range, since both numbers are unsigned.
        while self.place >= leaf.count or leaf.oldest >= self.bound:
            self.leaf += -1 if self.reverse else 1
            if self.leaf >= leaf_count(self.memtable):
                self.valid = False
                return False
            leaf = leaf_at(self.memtable, self.leaf)
            self.place = leaf.count - 1 if self.reverse else 0
        return True

    cdef int settle(self) except -1 nogil:
        """Goes on from `place` to the first key that has an entry below `bound`, and makes that the current row."""
        cdef const u8* operation
        cdef Interval* mask
        cdef u32 entry = NONE
        while entry == NONE:
            if not self.find_leaf():
                return 0
            entry = version(self.memtable, leaf_at(self.memtable, self.leaf).entries[self.place], self.bound)
            if entry == NONE:
                self.place += -1 if self.reverse else 1
        operation = self.memtable.entries[entry].operation
        self.key, self.value, self.valid = key_of(operation), value_of(operation), True
        self.deleted = kind_of(operation) != PUT
        if self.masks is not None:
            mask = self.masks.covering(self.key)
            self.deleted |= mask != NULL and mask.stamp > entry
        return 0
