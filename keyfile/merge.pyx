"""Several cursors as one: the newest version of each key, without what newer sources have masked."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport compare, resized


cpdef Cursor merge(list sources, bint reverse=False, bint shows_masked=False):
    """`sources` come newest first. Tombstones are passed on.

    With `shows_masked`, so is the first row under each mask, as a tombstone. A reader then sees how many it crosses.
    """
    cdef MergeCursor merged
    cdef Cursor source
    if len(sources) == 1:
        return <Cursor?>sources[0]
    merged = MergeCursor.__new__(MergeCursor)
    merged.sources, merged.reverse, merged.shows_masked = sources, reverse, shows_masked
    merged.all = <Input*>resized(NULL, 2 * len(sources) * sizeof(Input))
    merged.queue = merged.all + len(sources)
    for source in sources:
        merged.all[merged.count] = Input(<void*>source, merged.count)
        merged.count += 1
        merged.any_masks |= source.masks is not None
    return merged


@cython.final
cdef class MergeCursor(Cursor):
    """`queue` holds the unfinished sources, the next one last. No two of them stand on the same key."""

    def __dealloc__(self):
        free(self.all)

    cdef int order(self, Input left, Input right) noexcept nogil:
        cdef int order = compare((<Cursor>left.cursor).key, (<Cursor>right.cursor).key)
        return -order if self.reverse else order

    cdef int enqueue(self, Input source) except -1 nogil:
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

    cdef Input dequeue(self) noexcept nogil:
        self.queued -= 1
        return self.queue[self.queued]

    cdef int skip_masked(self) except -1 nogil:
        """Moves the source in the lead past `mask`."""
        cdef Input lead = self.dequeue()
        if self.reverse or self.mask.stop.data != NULL:
            (<Cursor>lead.cursor).skip_to(self.mask.start if self.reverse else self.mask.stop)
            self.enqueue(lead)
        return 0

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
                self.key, self.value = (<Cursor>lead.cursor).key, (<Cursor>lead.cursor).value
                self.deleted, self.valid = (<Cursor>lead.cursor).deleted | (mask != NULL), True
                return 0
            self.skip_masked()
        self.valid = False
        return 0

    cdef int seek(self, Slice target) except -1 nogil:
        cdef size_t age
        self.queued, self.valid = 0, False
        for age in range(self.count):
            (<Cursor>self.all[age].cursor).seek(target)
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
        return self.settle()
