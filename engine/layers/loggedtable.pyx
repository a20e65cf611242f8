"""A table's memtable in one log, on top of its older layers."""

cimport cython

from keyrange.keyfile.bytes cimport before, bound_of, bytes_of, compare, load32, slice_of, span, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.reader cimport ABSENT, FOUND, GONE
from keyrange.layers.layer cimport lookup
from keyrange.layers.memtable cimport NONE, find, prefetch_slot
from keyrange.layers.order cimport MemtableCursor, keys_between
from keyrange.layers.rowlist cimport list_rows
from keyrange.layers.tuning cimport DEAR_COUNT, KEPT_COUNTS, TALLIES_PER_LOOKUP
from keyrange.log.frame cimport PUT, key_of, kind_of, stop_of, value_of

from keyrange.caches import remember


cdef inline u32 range_delete(const Memtable* memtable, size_t index) noexcept:
    """The entry number of the memtable's range delete with this index."""
    return load32(memtable.range_deletes.data + 4 * index)


cdef size_t range_deletes_below(const Memtable* memtable, u32 bound) noexcept:
    cdef size_t count = memtable.range_deletes.size // 4
    while count and range_delete(memtable, count - 1) >= bound:
        count -= 1
    return count


@cython.final
@cython.no_gc
cdef class LoggedTable:
    """Makes the table's layer for any offset in the log, and keeps the masks and counts that later layers can reuse."""

    def __init__(self, LogIndex index not None, u64 tag, u64 table, Layer below):
        self.index, self.tag, self.table, self.below = index, tag, table, below

    cpdef MemtableLayer at(self, u64 offset):
        """The table as the frames before `offset` left it."""
        cdef MemtableLayer layer = MemtableLayer.__new__(MemtableLayer)
        self.index.memtable(self.tag, self.table, &layer.memtable)
        layer.logged, layer.below = self, self.below
        layer.bound = self.index.bound(layer.memtable, offset)
        if layer.bound and layer.memtable.range_deletes.size:
            layer.masks = self.masks_at(layer.memtable, layer.bound)
        return layer

    cdef Intervals masks_at(self, Memtable* memtable, u32 bound):
        """The intervals that range deletes among the first `bound` entries mask, or None.

        Each is stamped with its entry's number, since in this memtable it masks only the entries before that.
        """
        cdef size_t wanted = range_deletes_below(memtable, bound), used = self.masks_used, index
        cdef Intervals masks, known = self.masks
        cdef const u8* operation
        if wanted == 0 or wanted == used:
            return known if wanted else None
        masks = Intervals(self.index)
        if 0 < used < wanted:
            masks.add_all(known)
        for index in range(used if used < wanted else 0, wanted):
            operation = memtable.entries[range_delete(memtable, index)].operation
            masks.add(key_of(operation), stop_of(operation), range_delete(memtable, index))
        if wanted > self.masks_used:
            self.masks, self.masks_used = masks, wanted
        return masks


@cython.final
@cython.no_gc
cdef class MemtableLayer(Layer):
    """The first `bound` entries of a memtable."""

    cpdef Layer first(self):
        """The newest layer that holds anything, or None."""
        return self if self.bound else self.below

    cdef int resolve(self, u32 entry, Probe* probe) noexcept nogil:
        """FOUND, GONE or ABSENT for the probe's key, given its entry (or NONE) and this layer's range deletes."""
        cdef Interval* mask = NULL if self.masks is None else self.masks.covering(probe.key)
        if entry == NONE:
            return GONE if mask else ABSENT
        if kind_of(self.memtable.entries[entry].operation) != PUT or (mask and mask.stamp > entry):
            return GONE
        probe.value = value_of(self.memtable.entries[entry].operation)
        return FOUND

    cdef int look(self, Probe* probe) except -1 nogil:
        return self.resolve(find(self.memtable, probe.key, self.bound), probe)

    cdef ssize_t foresee(self, Probe* probe) except -1 nogil:
        prefetch_slot(self.memtable, probe.key)
        return 0

    cdef Cursor cursor(self, bint reverse):
        if self.bound == 0:
            return Cursor()
        cdef MemtableCursor cursor = MemtableCursor.__new__(MemtableCursor)
        cursor.memtable, cursor.bound, cursor.owner = self.memtable, self.bound, self.logged.index
        cursor.reverse, cursor.masks = reverse, self.masks
        return cursor

    cdef Cursor cursor_without_gil(self):
        return list_rows(self.cursor(False))

    cdef ssize_t own_rows(self, Slice start, Slice stop) except -1:
        return keys_between(self.memtable, self.bound, start, stop)

    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1:
        """A costly count, such as that of a common word, is remembered, and later updated from the newer entries."""
        cdef LoggedTable logged = self.logged
        cdef Totals counted = Totals(0, 0)
        cdef u32 known = 0
        if self.bound == 0:
            return self.measure_below(start, stop, totals)
        cdef size_t own = self.own_rows(start, stop)
        if own <= DEAR_COUNT or self.masks is not None:
            return Layer.measure(self, start, stop, totals)
        bounds = bytes_of(start), bound_of(stop)
        if logged.measured is None:
            logged.measured = {}
        known, counted.rows, counted.bytes = logged.measured.get(bounds, (0, 0, 0))
        if 0 < known <= self.bound and self.bound - known < TALLIES_PER_LOOKUP * own:
            self.tally(known, start, stop, &counted)
        else:
            counted = Totals(0, 0)
            Layer.measure(self, start, stop, &counted)
        if self.bound > known:
            remember(logged.measured, bounds, (self.bound, counted.rows, counted.bytes), KEPT_COUNTS)
        totals.rows += counted.rows
        totals.bytes += counted.bytes
        return 0

    cdef int total(self, Totals* totals) except -1:
        cdef LoggedTable logged = self.logged
        cdef u32 known = logged.totals_bound
        cdef Totals counted = logged.totals
        cdef size_t range_deletes = range_deletes_below(self.memtable, self.bound) if self.bound else 0
        if 0 < known <= self.bound and range_deletes_below(self.memtable, known) == range_deletes:
            self.tally(known, slice_of(b""), span(NULL, 0), &counted)
        else:
            counted = Totals(0, 0)
            if range_deletes:
                self.measure(slice_of(b""), span(NULL, 0), &counted)
            else:
                self.measure_below(slice_of(b""), span(NULL, 0), &counted)
                self.tally(0, slice_of(b""), span(NULL, 0), &counted)
        if self.bound > logged.totals_bound:
            logged.totals, logged.totals_bound = counted, self.bound
        totals.rows += counted.rows
        totals.bytes += counted.bytes
        return 0

    cdef int tally(self, u32 first, Slice start, Slice stop, Totals* totals) except -1:
        """Adds what the entries from `first` on change in the totals of [start, stop). None may be a range delete."""
        cdef const u8* operation
        cdef Probe older
        cdef int outcome
        cdef u32 entry
        for entry in range(first, self.bound):
            operation = self.memtable.entries[entry].operation
            older.key, older.hash = key_of(operation), 0
            if compare(older.key, start) < 0 or not before(older.key, stop):
                continue
            outcome = self.resolve(self.memtable.entries[entry].previous, &older)
            if outcome == ABSENT:
                outcome = lookup(<void*>self.below, &older)
            if outcome == FOUND:
                totals.rows -= 1
                totals.bytes -= older.key.size + older.value.size
            if kind_of(operation) == PUT:
                totals.rows += 1
                totals.bytes += older.key.size + value_of(operation).size
        return 0
