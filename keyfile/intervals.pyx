"""Sorted, disjoint key intervals: what range deletes have masked, or what a transaction has read."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memmove

from keyrange.keyfile.bytes cimport Slice, before, bound_of, bytes_of, compare, reserve, slice_of, u64

from operator import itemgetter

by_start = itemgetter(0)


cdef Intervals intervals_of(bounds):
    """The union of (start, stop or None) pairs, which may come in any order."""
    cdef list ordered = list(bounds)
    if len(ordered) > 1:
        ordered.sort(key=by_start)
    cdef Intervals intervals = Intervals.__new__(Intervals)
    intervals.owners = [ordered]
    for start, stop in ordered:
        intervals.add(slice_of(start), slice_of(stop), 0)
    return intervals


@cython.final
@cython.no_gc
cdef class Intervals:
    """Bounds point into memory that `owners` keeps alive. Never changed once others can see it."""

    def __init__(self, *owners):
        self.owners = list(owners)

    def __dealloc__(self):
        free(self.items.data)

    def bounds(self):
        cdef size_t index
        return [(bytes_of(self.at(index).start), bound_of(self.at(index).stop)) for index in range(self.count)]

    cdef Interval* at(self, size_t index) noexcept nogil:
        return <Interval*>self.items.data + index

    cdef size_t first_past(self, Slice key) noexcept nogil:
        """The index of the first interval that stops after `key`, or `count`."""
        cdef size_t low = 0, high = self.count, middle
        while low < high:
            middle = (low + high) >> 1
            if before(key, self.at(middle).stop):
                high = middle
            else:
                low = middle + 1
        return low

    cdef Interval* covering(self, Slice key) noexcept nogil:
        cdef size_t index = self.first_past(key)
        if index < self.count and compare(self.at(index).start, key) <= 0:
            return self.at(index)
        return NULL

    cdef bint overlaps(self, Slice start, Slice stop) noexcept nogil:
        cdef size_t index = self.first_past(start)
        return index < self.count and before(self.at(index).start, stop)

    cdef int add(self, Slice start, Slice stop, u64 stamp) except -1:
        """Lays an interval over the others; what sticks out on either side keeps its own stamp."""
        cdef Interval[3] pieces
        cdef size_t first = self.first_past(start), end = first, used = 0
        if not before(start, stop):
            return 0
        while end < self.count and before(self.at(end).start, stop):
            end += 1
        if first < end and compare(self.at(first).start, start) < 0:
            pieces[0] = Interval(self.at(first).start, start, self.at(first).stamp)
            used = 1
        pieces[used] = Interval(start, stop, stamp)
        used += 1
        if first < end and stop.data != NULL and before(stop, self.at(end - 1).stop):
            pieces[used] = Interval(stop, self.at(end - 1).stop, self.at(end - 1).stamp)
            used += 1
        reserve(&self.items, used * sizeof(Interval))
        memmove(self.at(first + used), self.at(end), (self.count - end) * sizeof(Interval))
        memmove(self.at(first), pieces, used * sizeof(Interval))
        self.count += used - (end - first)
        self.items.size = self.count * sizeof(Interval)
        return 0

    cdef int add_all(self, Intervals others) except -1:
        cdef size_t index
        if self.count == 0:
            reserve(&self.items, others.items.size)
            memmove(self.items.data, others.items.data, others.items.size)
            self.items.size, self.count = others.items.size, others.count
        else:
            for index in range(others.count):
                self.add(others.at(index).start, others.at(index).stop, others.at(index).stamp)
        self.owners += [owner for owner in others.owners if owner not in self.owners]
        return 0
