"""A table's memtable in one log, on top of its older layers."""

cimport cython

from keyrange.caches cimport remember
from keyrange.keyfile.bytes cimport before, bound_of, bytes_of, compare, slice_of, span, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.rangeformat cimport NEVER, expiry_of
from keyrange.keyfile.reader cimport ABSENT, FOUND, GONE
from keyrange.layers.layer cimport lookup
from keyrange.layers.memtable cimport NONE, find, prefetch_slot
from keyrange.layers.order cimport MemtableCursor, keys_between
from keyrange.layers.rangedeletes cimport masks_of, range_deletes_below
from keyrange.layers.rowlist cimport list_rows
from keyrange.layers.tuning cimport DEAR_COUNT, KEPT_COUNTS, TALLIES_PER_LOOKUP
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of, value_of


cdef inline bint is_between(Slice key, Slice start, Slice stop) noexcept:
    return compare(key, start) >= 0 and before(key, stop)


cdef LoggedTable new_logged_table(LogIndex index, u64 tag, u64 table, Layer below):
    cdef LoggedTable logged = LoggedTable.__new__(LoggedTable)
    logged.index, logged.tag, logged.table, logged.below = index, tag, table, below
    return logged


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
        cdef size_t wanted = range_deletes_below(memtable, bound)
        cdef Intervals masks = self.masks
        # For an older bound, the levels that have no later range delete still serve.
        while masks is not None and masks.range_deletes > wanted:
            masks = masks.older
        if wanted == (0 if masks is None else masks.range_deletes):
            return masks
        masks = masks_of(memtable, 0 if masks is None else masks.range_deletes, wanted, masks, self.index)
        if self.masks is None or wanted > self.masks.range_deletes:
            self.masks = masks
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

    cdef u64 earliest_expiry(self, Slice start, Slice stop) except? 0:
        cdef LoggedTable logged = self.logged
        if logged.earliest_bound == 0:
            logged.earliest = NEVER
        while logged.earliest_bound < self.bound:
            # Of the other operations, only a range delete has a value.
            if kind_of(self.memtable.entries[logged.earliest_bound].operation) == PUT:
                logged.earliest = min(
                    logged.earliest, expiry_of(value_of(self.memtable.entries[logged.earliest_bound].operation))
                )
            logged.earliest_bound += 1
        return logged.earliest

    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1:
        """A costly count, such as that of a common word, is remembered, and later updated from the newer entries."""
        cdef LoggedTable logged = self.logged
        cdef Totals counted = Totals(0, 0)
        if self.bound == 0:
            return self.measure_below(start, stop, totals)
        cdef size_t work = self.work_between(start, stop)
        if work <= DEAR_COUNT:
            return self.count_afresh(start, stop, totals)
        if logged.measured is None:
            logged.measured = {}
        bounds = bytes_of(start), bound_of(stop)
        # Without a count of these very bounds, the last one may be near them, as when a window slides.
        cdef tuple known = logged.measured.get(bounds, logged.last_measured)
        if known is None or not self.count_from(known, work, start, stop, &counted):
            self.count_afresh(start, stop, &counted)
        if known is None or self.bound >= <u32>known[2]:
            logged.last_measured = (*bounds, self.bound, self.masks, counted.rows, counted.bytes)
            remember(logged.measured, bounds, logged.last_measured, KEPT_COUNTS)
        totals.rows += counted.rows
        totals.bytes += counted.bytes
        return 0

    cdef ssize_t work_between(self, Slice start, Slice stop) except -1:
        """About how many lookups it takes to count [start, stop) afresh."""
        return self.own_rows(start, stop) + (0 if self.masks is None else self.masks.count_between(start, stop))

    cdef bint count_from(self, tuple known, size_t work, Slice start, Slice stop, Totals* totals) except -1:
        """Sets `totals` from an earlier count, unless that would be more than the `work` of counting afresh."""
        cdef Slice low = slice_of(<bytes>known[0]), high = slice_of(<bytes>known[1])
        cdef u32 bound = known[2]
        cdef Totals gone = Totals(0, 0)
        if bound > self.bound or not (before(start, high) and before(low, stop)):
            return False
        # The stretches between the two starts, and between the two stops. Each is either added or taken off.
        cdef bint starts_lower = compare(start, low) < 0, stops_higher = high.data != NULL and before(high, stop)
        cdef Slice[4] edges
        edges[0], edges[1] = start if starts_lower else low, low if starts_lower else start
        edges[2], edges[3] = high if stops_higher else stop, stop if stops_higher else high
        cdef bint low_moved = before(edges[0], edges[1])
        cdef bint high_moved = edges[2].data != NULL and before(edges[2], edges[3])
        cdef size_t needed = (self.bound - bound) // TALLIES_PER_LOOKUP
        needed += self.work_between(edges[0], edges[1]) if low_moved else 0
        needed += self.work_between(edges[2], edges[3]) if high_moved else 0
        if needed >= work:
            return False
        totals.rows, totals.bytes = known[4], known[5]
        self.recount(bound, known[3], low, high, totals)
        if low_moved:
            self.count_afresh(edges[0], edges[1], totals if starts_lower else &gone)
        if high_moved:
            self.count_afresh(edges[2], edges[3], totals if stops_higher else &gone)
        totals.rows -= gone.rows
        totals.bytes -= gone.bytes
        return True

    cdef int total(self, Totals* totals) except -1:
        cdef LoggedTable logged = self.logged
        cdef u32 known = logged.totals_bound
        cdef Totals counted = Totals(0, 0), since = Totals(0, 0)
        cdef Slice start = slice_of(b""), stop = span(NULL, 0)
        if self.counted_yet:
            counted = self.counted
        elif 0 < known <= self.bound:
            counted = logged.totals
            self.recount(known, logged.totals_masks, start, stop, &counted)
        elif self.bound < known < 2 * self.bound:
            # A snapshot that is a little behind: what has changed since is taken off the newest totals.
            counted, later_masks = logged.totals, logged.totals_masks
            self.at_bound(known, later_masks).recount(self.bound, self.masks, start, stop, &since)
            counted.rows -= since.rows
            counted.bytes -= since.bytes
        elif self.masks is not None:
            self.count_afresh(start, stop, &counted)
        else:
            self.measure_below(start, stop, &counted)
            self.tally(0, start, stop, &counted)
        self.counted, self.counted_yet = counted, True
        if self.bound > logged.totals_bound:
            logged.totals, logged.totals_bound, logged.totals_masks = counted, self.bound, self.masks
        totals.rows += counted.rows
        totals.bytes += counted.bytes
        return 0

    cdef MemtableLayer at_bound(self, u32 bound, Intervals masks):
        """The same table at another bound, whose masks the caller has."""
        cdef MemtableLayer layer = MemtableLayer.__new__(MemtableLayer)
        layer.memtable, layer.logged, layer.below = self.memtable, self.logged, self.below
        layer.bound, layer.masks = bound, masks
        return layer

    cdef int count_afresh(self, Slice start, Slice stop, Totals* totals) except -1:
        """`measure`, without a look at earlier counts."""
        cdef Interval mask
        cdef u32 entry
        while self.masks is not None and self.masks.next_from(start, &mask) and before(mask.start, stop):
            if compare(start, mask.start) < 0:
                Layer.measure(self, start, mask.start, totals)
            start = mask.stop
            if stop.data != NULL and before(stop, mask.stop):
                mask.stop = stop
            # Only what was put since is live under a mask, and there may be far less of that than of deleted keys.
            if self.bound - mask.stamp < <size_t>self.own_rows(mask.start, mask.stop):
                for entry in range(mask.stamp + 1, self.bound):
                    if is_between(key_of(self.memtable.entries[entry].operation), mask.start, mask.stop):
                        self.add_if_newest_put(entry, totals)
            else:
                self.reconcile_own(mask.start, mask.stop, totals)
            if start.data == NULL:
                return 0
        return Layer.measure(self, start, stop, totals) if before(start, stop) else 0

    cdef int recount(self, u32 known, Intervals known_masks, Slice start, Slice stop, Totals* totals) except -1:
        """Brings the totals of [start, stop) up to date, from what they were at the bound `known`."""
        cdef size_t first, end, index
        cdef Totals gone = Totals(0, 0)
        cdef MemtableLayer earlier
        cdef Intervals deleted
        cdef Interval part
        first, end = range_deletes_below(self.memtable, known), range_deletes_below(self.memtable, self.bound)
        if first < end:
            deleted, earlier = masks_of(self.memtable, first, end, None, None), self.at_bound(known, known_masks)
            for index in range(deleted.first_past(start), deleted.count):
                part = deleted.at(index)[0]
                if not before(part.start, stop):
                    break
                earlier.count_afresh(
                    part.start if compare(part.start, start) > 0 else start,
                    stop if stop.data != NULL and before(stop, part.stop) else part.stop,
                    &gone,
                )
            totals.rows -= gone.rows
            totals.bytes -= gone.bytes
        return self.tally(known, start, stop, totals)

    cdef int add_if_newest_put(self, u32 entry, Totals* totals) noexcept:
        cdef const u8* operation = self.memtable.entries[entry].operation
        if kind_of(operation) == PUT and find(self.memtable, key_of(operation), self.bound) == entry:
            totals.rows += 1
            totals.bytes += key_of(operation).size + value_of(operation).size
        return 0

    cdef int tally(self, u32 first, Slice start, Slice stop, Totals* totals) except -1:
        """Adds what the puts and deletes from the entry `first` on change in the totals of [start, stop).

        The caller has taken off all that was live at `first` under the range deletes since.
        """
        cdef const u8* operation
        cdef Interval* mask
        cdef Probe older
        cdef int outcome
        cdef u32 entry
        for entry in range(first, self.bound):
            operation = self.memtable.entries[entry].operation
            older.key, older.hash = key_of(operation), 0
            if kind_of(operation) >= DELETE_RANGE or not is_between(older.key, start, stop):
                continue
            mask = NULL if self.masks is None else self.masks.covering(older.key)
            if mask != NULL and mask.stamp >= first:
                if entry > mask.stamp:
                    self.add_if_newest_put(entry, totals)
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
