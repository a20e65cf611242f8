"""Several cursors as one: the newest version of each key, without what newer sources have masked."""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport after, compare, compare_prefix, prefetch, resized, same
from keyrange.keyfile.cursor cimport READ_ROW, seek_by_stages
from keyrange.keyfile.reader cimport Block, Row, read_suffix
from keyrange.keyfile.tuning cimport LOOKAHEAD, PAIR_TRIES, PAIRS_AT_ONCE


cdef MergeCursor new_merge(size_t sources, bint reverse, bint shows_masked):
    """A merge to which the caller will `add` that many sources, newest first. Tombstones are passed on.

    With `shows_masked`, so is the first row under each mask, as a tombstone. A reader then sees how many it crosses.
    """
    cdef MergeCursor merged = MergeCursor.__new__(MergeCursor)
    merged.reverse, merged.shows_masked = reverse, shows_masked
    merged.all = &merged.few[0] if sources <= FEW_SOURCES else <Input*>resized(NULL, 2 * sources * sizeof(Input))
    merged.queue = merged.all + sources
    return merged


cpdef Cursor merge(list sources, bint reverse=False):
    """`sources` come newest first. Tombstones are passed on."""
    if len(sources) == 1:
        return <Cursor?>sources[0]
    cdef MergeCursor merged = new_merge(len(sources), reverse, False)
    for source in sources:
        merged.add(<Cursor?>source)
    return merged


cdef inline size_t rows_left(const Block* block, size_t row, ssize_t way) noexcept nogil:
    return block.rows - row if way > 0 else row + 1


cdef inline size_t count_equal_ends(
    const Block* newer, size_t at, const Block* older, size_t row, ssize_t way, size_t newer_extra, size_t older_extra
) noexcept nogil:
    """Counts as `count_pairs` does, without comparing the first `extra` bytes of each block's suffixes."""
    cdef size_t most = min(rows_left(newer, at, way), rows_left(older, row, way), <size_t>PAIRS_AT_ONCE), count
    cdef Row tombstone, hidden
    for count in range(most):
        # A damaged row is left for a step to report.
        if not (read_suffix(newer, at, &tombstone) and tombstone.deleted and read_suffix(older, row, &hidden)):
            return count
        prefetch(hidden.suffix.data + way * 2 * LOOKAHEAD)
        if tombstone.suffix.size + older_extra != hidden.suffix.size + newer_extra:
            return count
        if hidden.suffix.size < older_extra or not same(
            tombstone.suffix.data + newer_extra, hidden.suffix.data + older_extra, hidden.suffix.size - older_extra
        ):
            return count
        at, row = at + way, row + way
    return most


cdef inline bint starts_with(const Block* block, size_t index, Slice start) noexcept nogil:
    cdef Row row
    read_suffix(block, index, &row)
    return same(row.suffix.data, start.data, start.size)


cdef size_t count_pairs(const Block* newer, size_t at, const Block* older, size_t row, ssize_t way) noexcept nogil:
    """How many rows of `newer`, from `at` on, are tombstones for just the rows of `older` from `row` on.

    `way` is 1, or -1 in reverse.
    """
    cdef size_t common = min(newer.prefix.size, older.prefix.size), count
    # What only one block has in its prefix, the other must have at the start of each suffix.
    cdef Slice extra
    if not same(newer.prefix.data, older.prefix.data, common):
        return 0
    if newer.prefix.size == common:
        extra = after(older.prefix, common)
        count = count_equal_ends(newer, at, older, row, way, extra.size, 0)
    else:
        extra = after(newer.prefix, common)
        count = count_equal_ends(newer, at, older, row, way, 0, extra.size)
    cdef const Block* unchecked = newer if newer.prefix.size == common else older
    cdef size_t first = at if newer.prefix.size == common else row
    # The keys are in order, so if the first and the last have it, so have those between.
    if count == 0 or not starts_with(unchecked, first, extra):
        return 0
    while not starts_with(unchecked, first + way * (count - 1), extra):
        count -= 1
    return count


cdef int compare_row(const Block* block, size_t index, Slice key) noexcept nogil:
    """`compare` for the key of a row that has been read before."""
    cdef Row row
    read_suffix(block, index, &row)
    return -compare_prefix(key, block.prefix) or compare(row.suffix, after(key, block.prefix.size))


@cython.final
@cython.no_gc
cdef class MergeCursor(Cursor):
    """`queue` holds the unfinished sources, the next one last. No two of them stand on the same key."""

    def __dealloc__(self):
        cdef size_t age
        for age in range(self.count):
            Py_DECREF(<Cursor>self.all[age].cursor)
        if self.all != self.few:
            free(self.all)

    cdef void add(self, Cursor source) noexcept:
        Py_INCREF(source)
        self.all[self.count] = Input(<void*>source, self.count)
        self.count += 1
        self.any_masks |= source.masks is not None

    cdef inline int order(self, Input left, Input right) noexcept nogil:
        cdef int order = compare((<Cursor>left.cursor).key, (<Cursor>right.cursor).key)
        return -order if self.reverse else order

    cdef inline int enqueue(self, Input source) except -1 nogil:
        """Puts `source` in its place in the queue. Of two sources on one key, the older steps on and is placed anew."""
        cdef size_t low, high, middle
        cdef int order
        while (<Cursor>source.cursor).valid:
            # The first probe is the end of the queue: one large source usually stays in the lead.
            low, high, middle, order = 0, self.queued, self.queued - 1, 1
            while low < high:
                order = self.order(source, self.queue[middle])
                if order == 0:
                    break
                if order < 0:
                    low = middle + 1
                else:
                    high = middle
                middle = (low + high) >> 1
            if order:
                middle = self.queued
                while middle > low:
                    self.queue[middle] = self.queue[middle - 1]
                    middle -= 1
                self.queue[low] = source
                self.queued += 1
                break
            if source.age < self.queue[middle].age:
                source, self.queue[middle] = self.queue[middle], source
            (<Cursor>source.cursor).step()
        return 0

    cdef inline Input dequeue(self) noexcept nogil:
        self.queued -= 1
        return self.queue[self.queued]

    cdef int skip_masked(self) except -1 nogil:
        """Moves the source in the lead past `mask`."""
        cdef Input lead = self.dequeue()
        if self.reverse or self.mask.stop.data != NULL:
            (<Cursor>lead.cursor).skip_to(self.mask.start if self.reverse else self.mask.stop)
            self.enqueue(lead)
        return 0

    cdef inline void show(self, Cursor source) noexcept nogil:
        self.key, self.value, self.deleted, self.valid = source.key, source.value, source.deleted, True

    cdef int settle(self) except -1 nogil:
        """Moves masked sources past their masks, without visiting the rows, and shows the next row."""
        cdef Interval* mask
        cdef Input lead
        cdef size_t newer
        while self.queued:
            lead, mask = self.queue[self.queued - 1], NULL
            for newer in range(lead.age if self.any_masks else 0):
                if mask == NULL and (<Cursor>self.all[newer].cursor).masks is not None:
                    mask = (<Cursor>self.all[newer].cursor).masks.covering((<Cursor>lead.cursor).key)
            self.mask = mask
            if mask == NULL or self.shows_masked:
                self.show(<Cursor>lead.cursor)
                self.deleted |= mask != NULL
                return 0
            self.skip_masked()
        self.valid = False
        return 0

    cdef int seek(self, Slice target) except -1 nogil:
        return seek_by_stages(self, target)

    cdef int seek_stage(self, Slice target, int stage) except -1 nogil:
        cdef size_t age
        self.queued, self.valid = 0, False
        # The oldest is the largest, and so has the longest wait for memory.
        for age in reversed(range(self.count)):
            (<Cursor>self.all[age].cursor).seek_stage(target, stage)
        if stage != READ_ROW:
            return 0
        for age in range(self.count):
            self.enqueue(self.all[age])
        return self.settle()

    cdef int step(self) except -1 nogil:
        cdef Input lead
        cdef bint tries_pairs = self.may_drop and (self.deleted or self.tries_left) and self.queued > 1
        self.valid = False
        if self.mask != NULL:
            self.skip_masked()
        elif not (tries_pairs and self.pass_pairs()):
            lead = self.dequeue()
            (<Cursor>lead.cursor).step()
            self.dropped = (<Cursor>lead.cursor).dropped
            self.enqueue(lead)
        if self.any_masks:
            return self.settle()
        if self.queued:
            self.show(<Cursor>self.queue[self.queued - 1].cursor)
        return 0

    cdef bint pass_pairs(self) except -1 nogil:
        """Steps on, and past the rows that one of the first two sources deletes of the other's. False if it cannot.

        Comparing two blocks row by row costs a fraction of taking each row through the queue.
        """
        cdef ssize_t way = -1 if self.reverse else 1
        cdef Input* lead = self.queue + self.queued - 1
        cdef bint newer_leads = lead.age < lead[-1].age
        cdef Input newer = lead[0] if newer_leads else lead[-1], older = lead[-1] if newer_leads else lead[0]
        cdef size_t at = 0, row = 0
        self.tries_left -= self.tries_left > 0
        if not (<Cursor>newer.cursor).deleted:
            return False
        cdef const Block* rows = (<Cursor>older.cursor).current_block(&row)
        cdef const Block* tombstones = (<Cursor>newer.cursor).current_block(&at) if rows != NULL else NULL
        if tombstones == NULL:
            return False
        # The lead's own row has been shown, so its pairs start at the next.
        at, row = at + way * newer_leads, row + way * (not newer_leads)
        cdef size_t pairs = count_pairs(tombstones, at, rows, row, way)
        # From the key of a third source on, the tombstones may have its rows to hide too.
        while pairs and self.queued > 2:
            if way * compare_row(tombstones, at + way * (pairs - 1), (<Cursor>lead[-2].cursor).key) < 0:
                break
            pairs -= 1
        if pairs:
            self.tries_left = PAIR_TRIES
        self.queued, self.dropped = self.queued - 2, pairs
        if pairs or newer_leads:
            (<Cursor>newer.cursor).skip_rows(pairs + newer_leads)
        if pairs or not newer_leads:
            (<Cursor>older.cursor).skip_rows(pairs + (not newer_leads))
        self.enqueue(newer)
        self.enqueue(older)
        return True
