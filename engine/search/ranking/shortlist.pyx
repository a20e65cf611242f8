"""Candidates with a lower bound on their cost, given out cheapest first until the walk has its page.

A walk seldom takes more than a few, so they are sorted a batch at a time. How many it takes cannot be told beforehand,
since the other conditions may refuse any number of them.
"""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport extend
from keyrange.search.tuning cimport FIRST_BATCH_SHARE, SHORTLIST_SAMPLE


cdef void sift_down(u64* heap, size_t count, size_t parent) noexcept nogil:
    cdef size_t child = 2 * parent + 1
    cdef u64 sinking = heap[parent]
    while child < count:
        child += child + 1 < count and heap[child] < heap[child + 1]
        if sinking >= heap[child]:
            break
        heap[parent], parent, child = heap[child], child, 2 * child + 1
    heap[parent] = sinking


cdef void heapsort(u64* items, size_t count) noexcept nogil:
    cdef size_t index
    for index in range(count // 2, 0, -1):
        sift_down(items, count, index - 1)
    for index in range(count, 1, -1):
        items[0], items[index - 1] = items[index - 1], items[0]
        sift_down(items, index - 1, 0)


@cython.final
cdef class Shortlist:
    def __dealloc__(self):
        free(self.memory.data)

    cdef int begin(self, size_t room) except -1:
        """Empties it, and makes room for this many candidates."""
        self.memory.size = self.count = self.taken = self.sorted = 0
        self.items = <u64*>extend(&self.memory, room * sizeof(u64))
        return 0

    cdef bint take(self, float* cost, u32* number) noexcept:
        """Gives the cheapest candidate that is left. False if there is none."""
        if self.taken == self.count:
            return False
        if self.taken == self.sorted:
            self.sort_more()
        cdef u32 bits = self.items[self.taken] >> 32
        bits ^= <u32>(<int>~bits >> 31) | 0x80000000U
        memcpy(cost, &bits, 4)
        number[0] = <u32>self.items[self.taken]
        self.taken += 1
        return True

    cdef void sort_more(self) noexcept:
        """Moves the next batch to the front: all up to the fourth least of a sample, which is sparser each time."""
        cdef u64* rest = self.items + self.sorted
        cdef size_t left = self.count - self.sorted, found = 0, index = 0, place
        cdef size_t stride = max(<size_t>SHORTLIST_SAMPLE, self.count // FIRST_BATCH_SHARE, self.sorted)
        cdef u64[4] least = [<u64>-1, <u64>-1, <u64>-1, <u64>-1]
        while index < left:
            if rest[index] < least[3]:
                place = 3
                while place and rest[index] < least[place - 1]:
                    least[place] = least[place - 1]
                    place -= 1
                least[place] = rest[index]
            index += stride
        cdef u64 pivot = least[3]
        for index in range(left):
            if rest[index] <= pivot:
                rest[found], rest[index] = rest[index], rest[found]
                found += 1
        heapsort(rest, found)
        self.sorted += found
