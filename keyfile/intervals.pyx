"""Sorted, disjoint key intervals: what range deletes have masked, or what a transaction has read."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memmove

from keyrange.keyfile.bytes cimport Slice, before, bound_of, bytes_of, compare, extend, reserve, slice_of, u64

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
    """Bounds point into memory that `owners` keeps alive. Masks are never changed once others can see them."""

    def __init__(self, *owners):
        self.owners = list(owners)

    def __dealloc__(self):
        free(self.items.data)

    def bounds(self):
        cdef Interval found
        cdef Slice reached = slice_of(b"")
        bounds = []
        while reached.data != NULL and self.next_from(reached, &found):
            bounds.append((bytes_of(found.start), bound_of(found.stop)))
            reached = found.stop
        return bounds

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
        return NULL if self.older is None else self.older.covering(key)

    cdef bint next_from(self, Slice key, Interval* found) noexcept nogil:
        """Finds the first stretch from `key` on that has one stamp throughout. False if there is none."""
        cdef size_t index = self.first_past(key)
        cdef Interval older
        if index < self.count:
            found[0] = self.at(index)[0]
            if compare(found.start, key) <= 0:
                found.start = key
                return True
        if self.older is None or not self.older.next_from(key, &older):
            return index < self.count
        if index == self.count:
            found[0] = older
        elif compare(older.start, found.start) < 0:
            if before(found.start, older.stop):
                older.stop = found.start
            found[0] = older
        return True

    cdef size_t count_between(self, Slice start, Slice stop) noexcept nogil:
        """About how many intervals lie in [start, stop)."""
        cdef size_t end = self.count if stop.data == NULL else self.first_past(stop)
        cdef size_t own = end - min(end, self.first_past(start))
        return own if self.older is None else own + self.older.count_between(start, stop)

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

    cdef int append(self, Slice start, Slice stop, u64 stamp) except -1:
        """Adds an interval that is above all the others. It joins the last if they touch and have one stamp."""
        cdef Interval* last = self.at(self.count - 1) if self.count else NULL
        if last != NULL and last.stamp == stamp and compare(last.stop, start) == 0:
            last.stop = stop
        else:
            (<Interval*>extend(&self.items, sizeof(Interval)))[0] = Interval(start, stop, stamp)
            self.count += 1
        return 0
