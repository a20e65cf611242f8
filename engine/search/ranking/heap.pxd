"""The best few of many matches: a heap with the worst on top. Matches order by a key that ends with their id."""

from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport Buffer, Slice, after, compare, contents, extend

ctypedef struct Match:
    Buffer key
    size_t id_size
    Slice record  # Null until it has been fetched.
    double distance
    double score

ctypedef struct Ranking:
    Buffer matches  # The heap: `count` of Match.
    size_t count
    size_t wanted
    Match next  # The candidate being built, which `admit_next` then keeps or not.


cdef inline Match* match_at(Ranking* ranking, size_t index) noexcept nogil:
    return <Match*>ranking.matches.data + index


cdef inline Slice id_of(Match* match) noexcept nogil:
    return after(contents(&match.key), match.key.size - match.id_size)


cdef inline Match* worst(Ranking* ranking) noexcept nogil:
    """The match that a new one must beat to get in; NULL while there is room."""
    return match_at(ranking, 0) if ranking.count == ranking.wanted else NULL


cdef inline bint precedes(Match* left, Match* right) noexcept nogil:
    return compare(contents(&left.key), contents(&right.key)) < 0


cdef inline void sink(Match* heap, size_t count, size_t parent) noexcept nogil:
    cdef size_t child = 2 * parent + 1
    cdef Match sinking = heap[parent]
    while child < count:
        child += child + 1 < count and precedes(heap + child, heap + child + 1)
        if not precedes(&sinking, heap + child):
            break
        heap[parent], parent, child = heap[child], child, 2 * child + 1
    heap[parent] = sinking


cdef inline int admit_next(Ranking* ranking) except -1 nogil:
    cdef Match* heap = match_at(ranking, 0)
    cdef size_t child = ranking.count
    if ranking.count == ranking.wanted:
        if precedes(&ranking.next, heap):
            heap[0], ranking.next = ranking.next, heap[0]
            sink(heap, ranking.count, 0)
        return 0
    extend(&ranking.matches, sizeof(Match))
    heap = match_at(ranking, 0)
    while child and precedes(heap + (child - 1) // 2, &ranking.next):
        heap[child], child = heap[(child - 1) // 2], (child - 1) // 2
    heap[child] = ranking.next
    memset(&ranking.next, 0, sizeof(Match))
    ranking.count += 1
    return 0


cdef inline void put_in_order(Ranking* ranking) noexcept nogil:
    """Sorts the matches, best first. They are no longer a heap, so nothing more may be admitted."""
    cdef Match* heap = match_at(ranking, 0)
    cdef size_t left = ranking.count
    while left > 1:
        left -= 1
        heap[0], heap[left] = heap[left], heap[0]
        sink(heap, left, 0)


cdef inline void clear(Ranking* ranking) noexcept nogil:
    cdef size_t index
    for index in range(ranking.count):
        free(match_at(ranking, index).key.data)
    ranking.count = ranking.matches.size = 0
