"""The fields of Sieve, and the methods that compiled walks call."""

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

# The byte before each column's value in a match's key. It is never inverted, so nulls sort last either way.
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
    cdef tuple owned  # Keeps alive the objects behind `fills`, `after` and `criteria`.
    # Each is a Criterion that `owned` keeps alive, in the order of their ranks.
    cdef (void*)[MAX_CRITERIA] criteria
    cdef size_t criterion_count
    cdef bint gives_distance, gives_score
    # The Criterion that the ids given to `accept` are known to meet, if a walk can spare the sieve its test; or NULL.
    cdef void* settled
    cdef IdBitmap bitmap
    cdef object find_bitmap  # Gives one, or None. It is called once, and only if the walk fetches many records.
    cdef Buffer order  # `order_count` of SortField.
    cdef size_t order_count
    cdef bint orders_by_column, is_best_first
    cdef Ranking ranking
    cdef Slice after  # The sort key of the last hit of the page before; null on the first page.
    cdef bint counting
    cdef readonly size_t matches  # How many passed, when `counting`.
    cdef set seen  # The ids offered so far, if the access path may repeat one; otherwise None.
    # Ids whose records will be fetched together, where each ends, and its score if it was accepted and otherwise NaN.
    cdef Buffer waiting
    cdef size_t[PROBES + 1] ends
    cdef double[PROBES] scores
    cdef size_t waiting_count
    cdef size_t fetched  # Records fetched in this walk.
    cdef size_t ticks  # Steps of this walk, which is given up once they exceed `budget`.
    cdef size_t budget
    cdef double deadline  # In seconds of the monotonic clock.
    cdef bint without_gil

    cdef int add_criterion(self, Criterion criterion) except -1
    cdef bint tick(self) except -1 nogil
    cdef bint spend(self, size_t steps) except -1
    cdef int pause(self) except -1 with gil
    cdef bint is_new(self, Slice id) except -1 with gil
    cdef bint is_too_late(self, Slice id) noexcept nogil
    cdef bint out_by_id(self, Slice id) noexcept nogil
    cdef int offer(self, Slice id) except -1 nogil
    cdef int accept(self, Slice id, double score) except -1 nogil
    cdef int enqueue(self, Slice id, double score) except -1 nogil
    cdef int consider_bitmap(self) except -1 with gil
    cdef inline double lowest_score(self) noexcept nogil
    cdef bint only_counts(self) noexcept nogil
    cdef bint outranks(self, double score, Slice id) noexcept nogil
    cdef void forget(self) noexcept nogil
    cdef int judge_waiting(self) except -1 nogil
    cdef int fetch(self, Probe* probes, size_t count) except -1 nogil
    cdef int fetch_ranked(self, size_t count) except -1
    cdef int judge(self, Slice id, Slice record, double score) except -1 nogil
    cdef int rank(self, Slice id, Slice record, double distance, double score) except -1 nogil
