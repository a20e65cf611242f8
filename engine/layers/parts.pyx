"""The layer of a table that is cut into parts by key, each with extents of its own."""

cimport cython
from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport (Slice, after, before, compare, compare_prefix, head_of, out_of_memory,
                                     shared_prefix, slice_of, u64)
from keyrange.keyfile.cursor cimport FIND_BLOCK, READ_ROW, Cursor, RangeCursor, seek_by_stages, show_row
from keyrange.keyfile.rangeformat cimport NEVER
from keyrange.keyfile.reader cimport ABSENT, Block, Range, Totals
from keyrange.layers.layer cimport UNOPENED, ExtentLayer, Layer, Probe, look_in_extents, lookup
from keyrange.layers.tuning cimport PROBES

ctypedef struct PartSlot:
    void* top  # Its newest ExtentLayer, or None if it has none; NULL until it has been opened.
    Slice start
    # If it is one range: the blocks that lie wholly inside the part, once a cursor has worked them out.
    size_t first_inner, inner_blocks


@cython.final
@cython.no_gc
cdef class PartsLayer(Layer):
    """Part `n` has the keys from `starts[n]` up to the next start. The first start is empty.

    A part's extents may also hold keys of other parts, which do not count. Parts are given later, by `open`, so that
    a get need not map all of a table's files. Only `look` may meet one that is still missing.
    """

    cdef u64* heads  # Of each start, after the `prefix` that all but the first share.
    cdef PartSlot* parts  # One more than `count`, so that the last part's stop is a null bound.
    cdef size_t count
    cdef Slice prefix
    cdef readonly size_t unopened
    cdef list owners

    def __init__(self, list starts not None, Layer below):
        cdef size_t index
        self.count = self.unopened = len(starts)
        self.owners, self.below, self.is_stored = [tuple(starts)], below, True
        self.over_memtable = below is not None and (not below.is_stored or below.over_memtable)
        self.heads, self.parts = <u64*>calloc(self.count + 1, 8), <PartSlot*>calloc(self.count + 1, sizeof(PartSlot))
        if self.heads == NULL or self.parts == NULL:
            out_of_memory()
        for index in range(self.count):
            self.parts[index].start = slice_of(<bytes?>starts[index])
        if self.count > 1:
            self.prefix = self.parts[1].start
        for index in range(2, self.count):
            self.prefix.size = shared_prefix(self.prefix, self.parts[index].start)
        for index in range(1, self.count):
            self.heads[index] = head_of(after(self.parts[index].start, self.prefix.size))

    def __dealloc__(self):
        free(self.heads)
        free(self.parts)

    def part_of(self, bytes key not None):
        return self.find_part(slice_of(key))

    def is_open(self, size_t index):
        return index < self.count and self.parts[index].top != NULL

    def open(self, size_t index, ExtentLayer top):
        """Gives a part its layers, unless another thread has done so."""
        self.owners.append(top)
        if index < self.count and self.parts[index].top == NULL:
            self.parts[index].top = <void*>top
            self.unopened -= 1

    cdef inline size_t find_part(self, Slice key) noexcept nogil:
        cdef size_t low = 0, left = self.count, half
        cdef int side = compare_prefix(key, self.prefix) if self.prefix.size else 0
        if side:
            return 0 if side < 0 else self.count - 1
        cdef u64 head = head_of(after(key, self.prefix.size))
        while left > 1:
            half = left >> 1
            low += half & -<size_t>(self.heads[low + half] <= head)
            left -= half
        if low == 0 or self.heads[low] != head:
            return low
        # Equal heads: the whole keys decide.
        left, low = low + 1, 0
        while left > 1:
            half = left >> 1
            if compare(self.parts[low + half].start, key) <= 0:
                low += half
            left -= half
        return low

    cdef int require_whole(self) except -1:
        if self.unopened:
            raise RuntimeError("a table was read as a whole before all its parts were opened")
        return 0

    cdef int look(self, Probe* probe) except -1 nogil:
        return self.look_foreseen(probe, self.find_part(probe.key))

    cdef ssize_t foresee(self, Probe* probe) except -1 nogil:
        return self.find_part(probe.key)

    cdef int look_foreseen(self, Probe* probe, size_t foreseen) except -1 nogil:
        return UNOPENED if self.parts[foreseen].top == NULL else lookup(self.parts[foreseen].top, probe)

    cdef int look_many(self, Probe* probes, size_t count) except -1 nogil:
        cdef (void*)[PROBES] layers
        cdef size_t index
        cdef bint deeper = True
        for index in range(count):
            layers[index] = self.parts[self.find_part(probes[index].key)].top
        while deeper:
            look_in_extents(layers, probes, count)
            deeper = False
            for index in range(count):
                if <Layer>layers[index] is not None:
                    layers[index] = <void*>(<Layer>layers[index]).below
                    deeper |= <Layer>layers[index] is not None and probes[index].outcome == ABSENT
        return 0

    cdef Cursor cursor(self, bint reverse):
        self.require_whole()
        cdef PartsCursor cursor = PartsCursor.__new__(PartsCursor)
        cursor.layer, cursor.reverse = self, reverse
        return cursor

    cdef bint counts_without_gil(self) noexcept:
        return not self.over_memtable

    cdef inline Slice start_in(self, size_t index, Slice start) noexcept:
        return start if compare(start, self.parts[index].start) > 0 else self.parts[index].start

    cdef inline Slice stop_in(self, size_t index, Slice stop) noexcept:
        return stop if stop.data != NULL and before(stop, self.parts[index + 1].start) else self.parts[index + 1].start

    cdef ssize_t own_rows(self, Slice start, Slice stop) except -1:
        cdef size_t index = self.find_part(start)
        cdef ssize_t rows = 0
        self.require_whole()
        while index < self.count and before(self.parts[index].start, stop):
            if <Layer>self.parts[index].top is not None:
                rows += (<Layer>self.parts[index].top).rows_between(
                    self.start_in(index, start), self.stop_in(index, stop)
                )
            index += 1
        return rows

    cdef u64 earliest_expiry(self, Slice start, Slice stop) except? 0:
        cdef size_t index = self.find_part(start)
        cdef u64 earliest = NEVER
        cdef Layer layer
        self.require_whole()
        while index < self.count and before(self.parts[index].start, stop):
            layer = <Layer>self.parts[index].top
            while layer is not None:
                earliest, layer = min(earliest, layer.earliest_expiry(start, stop)), layer.below
            index += 1
        return earliest

    cdef Slice part_stop(self, Slice key) noexcept:
        return self.parts[self.find_part(key) + 1].start

    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1:
        cdef size_t index = self.find_part(start)
        if self.below is not None:
            return Layer.measure(self, start, stop, totals)
        self.require_whole()
        while index < self.count and before(self.parts[index].start, stop):
            if <Layer>self.parts[index].top is not None:
                (<Layer>self.parts[index].top).measure(self.start_in(index, start), self.stop_in(index, stop), totals)
            index += 1
        return 0


cdef int find_inner_blocks(PartSlot* part, Range rows) except -1:
    cdef size_t first = rows.block_for(part.start) + 1
    cdef size_t end = rows.footer.blocks if part[1].start.data == NULL else rows.block_for(part[1].start)
    part.inner_blocks, part.first_inner = max(first, end) - first, first
    return 0


@cython.final
@cython.no_gc
cdef class PartsCursor(Cursor):
    """Walks one part after another. A part's masks hide only its own older extents, so this cursor has none."""

    cdef PartsLayer layer
    cdef Cursor inner  # Over the part `index`; None before the first seek.
    cdef size_t index
    cdef Slice end  # The bound of that part which the cursor moves towards.
    cdef size_t first_inner, inner_blocks  # The part's; no blocks unless `inner` is a RangeCursor.

    cdef int enter(self, size_t index) except -1 with gil:
        cdef PartSlot* part = self.layer.parts + index
        cdef Layer top = <Layer>part.top
        # Whoever moves a cursor with the GIL counts on keeping it. Cursors are not for the collector, so making them
        # cannot start a collection, whose finalizers could give it up.
        self.inner = Cursor() if top is None else top.merge_layers(self.reverse, self.may_drop)
        self.index, self.inner_blocks = index, 0
        self.end = self.layer.parts[index if self.reverse else index + 1].start
        if type(self.inner) is RangeCursor:
            if not part.first_inner:
                find_inner_blocks(part, (<RangeCursor>self.inner).range)
            self.first_inner, self.inner_blocks = part.first_inner, part.inner_blocks
        return 0

    cdef inline bint within(self) noexcept nogil:
        return self.inner.valid and before(self.inner.key, self.end) != self.reverse

    cdef inline bint is_in_inner_block(self) noexcept nogil:
        return self.inner_blocks and (<RangeCursor>self.inner).block_index - self.first_inner < self.inner_blocks

    cdef int settle(self) except -1 nogil:
        """Shows the inner cursor's row, after going on to the next part with any if it has left its own."""
        while not self.within():
            if self.index == (0 if self.reverse else self.layer.count - 1):
                return 0
            self.enter(self.index + (-1 if self.reverse else 1))
            self.inner.seek(self.layer.parts[self.index + self.reverse].start)
        self.key, self.value, self.deleted, self.valid = self.inner.key, self.inner.value, self.inner.deleted, True
        self.dropped = self.inner.dropped
        return 0

    cdef int seek(self, Slice target) except -1 nogil:
        return seek_by_stages(self, target)

    cdef int seek_stage(self, Slice target, int stage) except -1 nogil:
        cdef size_t index = self.layer.count - 1 if self.reverse else 0
        self.valid = False
        if stage == FIND_BLOCK:
            if target.data != NULL:
                index = self.layer.find_part(target)
            if self.inner is None or index != self.index:
                self.enter(index)
        self.inner.seek_stage(target, stage)
        return self.settle() if stage == READ_ROW else 0

    cdef int skip_to(self, Slice target) except -1 nogil:
        if self.layer.find_part(target) != self.index:
            return self.seek(target)
        self.valid = False
        self.inner.skip_to(target)
        return self.settle()

    cdef int step(self) except -1 nogil:
        cdef size_t row
        # Moving the inner cursor and comparing its key with the part's end would cost a scan a tenth of its speed.
        if self.is_in_inner_block():
            row = (<RangeCursor>self.inner).row + (-1 if self.reverse else 1)
            if row < (<RangeCursor>self.inner).block.rows:
                (<RangeCursor>self.inner).row = row
                return show_row(<RangeCursor>self.inner, self)
        self.valid = False
        self.inner.step()
        return self.settle()

    cdef const Block* current_block(self, size_t* row) noexcept nogil:
        return self.inner.current_block(row) if self.is_in_inner_block() else NULL

    cdef int skip_rows(self, size_t count) except -1 nogil:
        self.valid = False
        self.inner.skip_rows(count)
        return self.settle()
