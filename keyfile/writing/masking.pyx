"""Making masks of many deleted intervals at once. Adding them one by one would move the later ones each time."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Slice, before, compare, resized, u32
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.writing.sort cimport Item, sort_items

# The intervals that have begun, as a heap of their indexes with the highest stamp on top.
ctypedef struct OpenIntervals:
    const Interval* all
    u32* heap
    size_t count


cdef void push(OpenIntervals* open, u32 index) noexcept:
    cdef size_t child = open.count
    while child and open.all[open.heap[(child - 1) // 2]].stamp < open.all[index].stamp:
        open.heap[child] = open.heap[(child - 1) // 2]
        child = (child - 1) // 2
    open.heap[child] = index
    open.count += 1


cdef void pop(OpenIntervals* open) noexcept:
    open.count -= 1
    cdef u32 last = open.heap[open.count]
    cdef size_t parent = 0, child = 1
    while child < open.count:
        child += child + 1 < open.count and open.all[open.heap[child + 1]].stamp > open.all[open.heap[child]].stamp
        if open.all[last].stamp >= open.all[open.heap[child]].stamp:
            break
        open.heap[parent] = open.heap[child]
        parent, child = child, 2 * child + 1
    open.heap[parent] = last


cdef int sweep(Intervals target, OpenIntervals* open, const Item* by_start, size_t count) except -1:
    """Passes over the keys from left to right, and gives `target` each stretch with the highest stamp there."""
    cdef size_t begun = 0
    cdef Slice reached, stop
    while begun < count or open.count:
        if open.count == 0:
            reached = open.all[by_start[begun].payload].start
        while begun < count and compare(open.all[by_start[begun].payload].start, reached) <= 0:
            push(open, by_start[begun].payload)
            begun += 1
        while open.count and not before(reached, open.all[open.heap[0]].stop):
            pop(open)
        if open.count:
            stop = open.all[open.heap[0]].stop
            if begun < count and before(open.all[by_start[begun].payload].start, stop):
                stop = open.all[by_start[begun].payload].start
            target.append(reached, stop, open.all[open.heap[0]].stamp)
            if stop.data == NULL:
                break
            reached = stop
    return 0


cdef int add_in_any_order(Intervals target, const Buffer* intervals) except -1:
    """Adds an array of Interval, all above those that `target` has. Where they overlap, the highest stamp counts."""
    cdef size_t count = intervals.size // sizeof(Interval), index
    cdef Item* items = <Item*>resized(NULL, count * (sizeof(Item) + sizeof(u32)))
    cdef OpenIntervals open = OpenIntervals(<const Interval*>intervals.data, <u32*>(items + count), 0)
    try:
        for index in range(count):
            items[index] = Item(0, open.all[index].start.data, open.all[index].start.size, index)
        sort_items(items, count)
        return sweep(target, &open, items, count)
    finally:
        free(items)
