from keyrange.keyfile.bytes cimport Buffer, Slice
from keyrange.layers.layer cimport Layer, Probe
from keyrange.layers.tuning cimport PROBES
from keyrange.search.ranking.bitmap cimport IdBitmap
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.ranking.heap cimport Ranking
from keyrange.search.tuning cimport MAX_CRITERIA

# Sort keys other than columns, in the place of a column's number.
cdef enum:
    BY_DISTANCE = -1
    BY_SCORE = -2
    BY_ID = -3

# In a match's key, before each column's value.
cdef enum:
    PRESENT = 1
    MISSING = 2

ctypedef struct SortField:
    int number
    int type
    bint descending


cdef class Sieve:
    cdef Layer records
    cdef Slice fills
    cdef tuple owned
    # Each is a Criterion that `owned` keeps alive, in the order of their ranks.
    cdef (void*)[MAX_CRITERIA] criteria
    cdef size_t criterion_count
    cdef bint gives_distance, gives_score
    cdef public IdBitmap bitmap
    cdef Buffer order
    cdef size_t order_count
    cdef Ranking ranking
    cdef Slice after
    cdef bint counting
    cdef readonly size_t matches
    cdef set seen
    # Ids whose records will be fetched together, and where each ends.
    cdef Buffer waiting
    cdef size_t[PROBES + 1] ends
    cdef size_t waiting_count
    cdef size_t fetched
    cdef size_t ticks
    cdef size_t budget
    cdef double deadline
    cdef bint without_gil

    cdef int add_criterion(self, Criterion criterion) except -1
    cdef bint tick(self) except -1 nogil
    cdef int pause(self) except -1 with gil
    cdef bint is_new(self, Slice id) except -1 with gil
    cdef bint out_by_id(self, Slice id) noexcept nogil
    cdef int offer(self, Slice id) except -1 nogil
    cdef int accept(self, Slice id) except -1 nogil
    cdef int judge_waiting(self) except -1 nogil
    cdef int fetch(self, Probe* probes, size_t count) except -1 nogil
    cdef int fetch_ranked(self, size_t count) except -1
    cdef int judge(self, Slice id, Slice record) except -1 nogil
    cdef int rank(self, Slice id, Slice record, double distance, double score) except -1 nogil
