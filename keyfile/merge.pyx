"""Several cursors as one: the newest version of each key, without what newer sources have masked."""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport compare, resized
from keyrange.keyfile.cursor cimport READ_ROW, seek_by_stages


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
        self.valid = False
        if self.mask != NULL:
            self.skip_masked()
        else:
            lead = self.dequeue()
            (<Cursor>lead.cursor).step()
            self.enqueue(lead)
        if self.any_masks:
            return self.settle()
        if self.queued:
            self.show(<Cursor>self.queue[self.queued - 1].cursor)
        return 0
